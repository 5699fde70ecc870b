"""Reads one run of a package's job: how far it got, and whose fault it is that it got no further."""

import re
from typing import Any, NamedTuple

from cujitfix.doctor.children import Child
from cujitfix.doctor.trials import IMPORT, REHEARSAL, RUN, Attempt, is_busy
from cujitfix.findings import ERROR, WARNING, Finding
from cujitfix.logs.explanation import after_activation, explain_text
from cujitfix.remedies import DRIVER, ByHand, Examine, Fetch, InstallSystemPackage
from cujitfix.resolver.hidden_gpu import HIDDEN

BUSY = "the GPU is full, or in use by another program"
NOT_STARTED = "its job could not be started, for want of memory or of a temporary folder"
_DOING = {IMPORT: "while it was imported", REHEARSAL: "before it needed a GPU", RUN: "while it ran on the GPU"}
_NOT_CUDAS = ("ModuleNotFoundError", "NameError", "SyntaxError", "TypeError")
_CUDA_WORD = re.compile(r"(?i)cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvjitlink|nvvm|nvcc|ptx")
_COMPILERS_COMPLAINT = re.compile(r"fatal (error| +):|catastrophic error:|cannot find -l")
_LOADERS_COMPLAINT = re.compile(
    r"[^\n]*(cannot open shared object|undefined symbol|DLL load failed|' not found \(required by)"
)
_FOLDERS = re.compile(r"\S*[/\\]")
_NO_DEVICE = re.compile(
    r"(?i)no CUDA-capable|NO_?DEVICE|(no NVIDIA|NVIDIA display) driver|driver version is insufficient"
    r"|InsufficientDriver|CUDA unknown error|(cuda)?Error_?Unknown|No CUDA GPUs"
    r"|libcuda\.so[.\d]*: cannot open|\bnvcuda\b"
)
# What else is said when the driver library is absent, or only stands in for one.
_NO_WHOLE_DRIVER = re.compile(
    r"undefined symbol: cu[A-Z]|CudaSupportError|CUDA failure \d+:|\bcuInit\b|\blib(cuda|nvcuvid|nvidia-\w+)\.so"
)


class Result(NamedTuple):
    reached: str = ""  # the last stage that it passed
    untested: str = ""  # why it went no further, if nothing is wrong with the package
    finding: Finding | None = None
    said: str = ""  # the package's own words

    @property
    def passed(self) -> bool:
        return not (self.untested or self.finding)


def _one_line(cause: dict[str, Any], output: str) -> str:
    """A compiler's own complaint says more than the exception that reports its failure."""
    lines = [line.strip() for line in cause["text"].splitlines() if any(map(str.isalpha, line))]
    printed = output.splitlines() if cause["type"] == "CalledProcessError" else []
    line = next(filter(_COMPILERS_COMPLAINT.search, (*printed, *lines)), lines[0] if lines else "")
    line = re.sub(r"^\S*[/\\](?=[\w.-]+(\(\d+\)|:\d+:\d+): )", "", line)  # a compiler's message begins with a long path
    return f"{cause['type']}: {line[:300]}".removesuffix(": ")


def _most_telling(causes: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The loader's complaint, or else the last exception that does not merely wrap another in general advice."""
    if first := next((cause for cause in causes if _LOADERS_COMPLAINT.match(cause["text"])), None):
        is_recovered = first is not causes[-1] and _LOADERS_COMPLAINT.match(causes[-1]["text"])
        return causes[-1] if is_recovered else first
    telling = [
        cause
        for cause in causes
        if cause["text"] and (cause["type"] != "ImportError" or _LOADERS_COMPLAINT.match(cause["text"]))
    ]
    return telling[-1] if telling else next(iter(causes), None)


def _explained(attempt: Attempt, child: Child) -> Finding | None:
    """The exception speaks first: packages print many harmless warnings."""
    found = [item for text in (attempt.text, f"{child.output}\n{attempt.text}") for item in explain_text(text)]
    found = [item for item in found if item.code != "source-error"]  # the job's source is right
    best = min(found, key=lambda item: not item.certain, default=None)
    if best is None:
        return None
    # This is the doctor speaking, the job has been tried under cujitfix, and the look knows what to fetch.
    best = after_activation(best, ByHand("cujitfix does not cure this."))
    return best.with_remedies(*(each for each in best.all_remedies if not isinstance(each, Examine | Fetch)))._replace(
        severity=ERROR
    )


def _is_about_the_driver(finding: Finding) -> bool:
    lacks_one = any(isinstance(each, InstallSystemPackage) and each.what == DRIVER for each in finding.remedies)
    return lacks_one or finding.code.startswith("driver-") or finding.code in ("ptx-too-new", HIDDEN)


def _is_pythons(cause: dict[str, Any]) -> bool:
    if cause["type"] == "AttributeError":  # ctypes and others raise it for a library that is wrong or missing
        return not re.search(r"undefined symbol|not found|load", cause["text"]) or "no attribute" in cause["text"]
    return cause["type"] in _NOT_CUDAS or cause["text"].startswith("cannot import name")


def _wants_a_gpu(attempt: Attempt, child: Child, finding: Finding | None) -> bool:
    if child.status is None:
        return False
    if child.last("begin") == RUN:  # it was started before the probe knew
        return True
    if _NO_DEVICE.search(attempt.text):
        return True
    if finding and finding.certain and not _is_about_the_driver(finding):
        return False  # packages grumble about the driver, and then fail for another reason
    text = f"{child.output}\n{attempt.text}"
    return bool(_NO_DEVICE.search(text) or _NO_WHOLE_DRIVER.search(text))


def _met_a_busy_gpu(attempt: Attempt, child: Child) -> bool:
    """Some packages only print that, but others print it and go on to fail for another reason."""
    return is_busy(attempt.text) or (
        is_busy(child.output) and not any(item.certain for item in explain_text(attempt.text))
    )


def _outside_cuda(name: str, stage: str, said: str) -> Finding:
    code, how = ("import-failed", "cannot be imported") if stage == IMPORT else ("job-failed", "fails")
    summary = f"{name} {how}, for a reason outside CUDA: {said}"
    fix = "Repair that package or what it depends on. cujitfix cannot test it until then."
    return Finding(code, summary, fix, {"outside_cuda": True}, severity=WARNING)


def is_outside_cuda(finding: Finding) -> bool:
    return finding.code in ("import-failed", "job-failed") and finding.severity == WARNING


def _crash(name: str, stage: str, child: Child) -> Finding:
    summary = f"{name} {child.fate} {_DOING[stage]}.{child.last_words}"
    slow = "If this machine is only slow, pass a longer --timeout to `cujitfix doctor`. If not, reinstall"
    fix = f"{slow if child.status is None else 'Reinstall'} {name}, and see whether nvidia-smi works."
    return Finding("probe-crashed", summary, fix, {"step": f"{stage} {name}", "status": child.status})


def _blame(attempt: Attempt, child: Child, stage: str, cause: dict[str, Any] | None, no_gpu: str) -> Finding | str:
    """The package's fault, or else why it could not be tested. With no `cause` it crashed or hung."""
    name, said = attempt.trial.name, _one_line(cause, child.output) if cause else ""
    if cause and _is_pythons(cause):
        if stage != IMPORT and cause["in_script"]:  # it was written for another version, or needs another package
            return f"its job cannot be used here ({said})"
        return _outside_cuda(name, stage, said)
    if not no_gpu and _met_a_busy_gpu(attempt, child):
        return BUSY
    finding = _explained(attempt, child)
    if no_gpu and _wants_a_gpu(attempt, child, finding):
        return no_gpu
    if finding and (cause or (finding.certain and child.status is not None)):
        return finding._replace(summary=f"{name} fails: {finding.summary}")
    if cause is None:
        return _crash(name, stage, child)
    if stage == IMPORT and not _CUDA_WORD.search(_FOLDERS.sub("", cause["text"])):
        return _outside_cuda(name, stage, said)
    if stage == REHEARSAL and no_gpu and "Compil" not in cause["type"]:  # it may only have wanted a GPU after all
        return f"{no_gpu}, and it stopped at {said}"
    fix = f"cujitfix does not know why {name} fails. Give this report to its makers."
    return Finding("job-failed", f"{name} failed {_DOING[stage]}: {said}", fix, {})


def read_attempt(attempt: Attempt, no_gpu: str) -> Result:
    """`no_gpu` is why nothing can run on a GPU here, if so."""
    if (child := attempt.child) is None:
        return Result(untested=NOT_STARTED)
    stage = child.last("begin", IMPORT)
    if attempt.passed:
        return Result(stage)
    cause = _most_telling(attempt.causes)
    said = _one_line(cause, child.output) if cause else child.last_words.partition(": ")[2]
    result = Result("" if stage == IMPORT else IMPORT, said=said)
    blame = _blame(attempt, child, stage, cause, no_gpu)
    if isinstance(blame, str):
        return result._replace(untested=blame)
    return result._replace(finding=blame.with_facts(consumer=attempt.trial.name, said=said))


def may_be_cured(attempt: Attempt, no_gpu: str) -> bool:
    """Whether a failure without cujitfix is worth a run under cujitfix, which doubles the wait."""
    finding = read_attempt(attempt, no_gpu).finding
    hung = attempt.child is None or attempt.child.status is None
    return bool(finding and finding.severity == ERROR and not hung)
