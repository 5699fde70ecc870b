"""Reads one run of a package's job: how far it got, and whose fault it is that it got no further."""

import re
from typing import NamedTuple

from cujitfix.diagnosis.causes import CURE
from cujitfix.diagnosis.explanation import explain
from cujitfix.doctor.children import Child
from cujitfix.doctor.trials import IMPORT, REHEARSAL, RUN, Attempt, is_busy
from cujitfix.findings import ERROR, WARNING, Finding

_DOING = {IMPORT: "while it was imported", REHEARSAL: "before it needed a GPU", RUN: "while it ran on the GPU"}
# Python's own complaints. Past the import, they mean that the job was written for another version of the package.
_NOT_CUDAS = ("AttributeError", "ModuleNotFoundError", "NameError", "SyntaxError", "TypeError")
_CAUGHT_IN_PASSING = ("AttributeError", "KeyError", "StopIteration")
_CUDA_WORD = re.compile(r"(?i)cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvjitlink|nvvm|nvcc|ptx")
_FOLDERS = re.compile(r"\S*[/\\]")
_NO_DEVICE = re.compile(
    r"(?i)no CUDA-capable|NO_?DEVICE|(no NVIDIA|NVIDIA display) driver|driver version is insufficient"
    r"|InsufficientDriver|libcuda\.so[.\d]*: cannot open|\bnvcuda\b"
)
# What else is said when the driver library is absent, or only stands in for one.
_NO_WHOLE_DRIVER = re.compile(r"undefined symbol: cu[A-Z]|CudaSupportError|CUDA failure \d+:|\bcuInit\b|\blibcuda\.so")


class Result(NamedTuple):
    reached: str = ""  # the last stage that it passed
    untested: str = ""  # why it went no further, if nothing is wrong with the package
    finding: Finding | None = None
    said: str = ""  # the package's own words

    @property
    def passed(self) -> bool:
        return not (self.untested or self.finding)


def _one_line(cause: dict[str, str]) -> str:
    line = next((line for line in cause["text"].splitlines() if any(map(str.isalpha, line))), "").strip()
    return f"{cause['type']}: {line[:300]}".removesuffix(": ")


def _explained(attempt: Attempt, child: Child) -> Finding | None:
    """The exception speaks first: packages print many harmless warnings."""
    found = [item for text in (attempt.text, f"{child.output}\n{attempt.text}") for item in explain(text)]
    found = [item for item in found if item.code != "source-error"]  # the job's source is right
    best = min(found, key=lambda item: not item.certain, default=None)
    if best is None:
        return None
    # This is the doctor speaking, and the job has been tried under cujitfix.
    fix = re.sub(r" ?`cujitfix doctor` [^.]*\.", "", best.fix.replace(CURE, "cujitfix does not cure this."))
    return best._replace(fix=fix, severity=ERROR)


def _is_pythons(cause: dict[str, str]) -> bool:
    return cause["type"] in _NOT_CUDAS or cause["text"].startswith("cannot import name")


def read_attempt(attempt: Attempt, no_gpu: str) -> Result:
    """`no_gpu` is why nothing can run on a GPU here, if so."""
    child, name, causes = attempt.child, attempt.trial.name, attempt.causes
    if child is None:
        return Result(untested="its job could not be started, for want of memory or of a temporary folder")
    stage = child.last("begin", IMPORT)
    if attempt.passed:
        return Result(stage)
    # The first exception is the cause, unless the package had caught it as a matter of course.
    telling = [cause for cause in causes if cause["text"] and cause["type"] not in _CAUGHT_IN_PASSING] or causes[-1:]
    said = _one_line(telling[0]) if causes else child.last_words.partition(": ")[2]
    result = Result("" if stage == IMPORT else IMPORT, said=said)

    def failed(finding: Finding) -> Result:
        return result._replace(finding=finding._replace(facts={**finding.facts, "consumer": name, "said": said}))

    outside = Finding(
        "import-failed",
        f"{name} cannot be imported, for a reason outside CUDA: {said}",
        "Repair that package or what it depends on. cujitfix cannot test it until then.",
        {},
        severity=WARNING,
    )
    if causes and all(_is_pythons(cause) for cause in (telling[0], causes[-1])) and "undefined symbol" not in said:
        return failed(outside) if stage == IMPORT else result._replace(untested=f"its job does not suit it ({said})")
    if not no_gpu and is_busy(attempt.text):
        return result._replace(untested="the GPU is full, or in use by another program")
    finding = _explained(attempt, child)
    if no_gpu and child.status is not None:
        text = f"{child.output}\n{attempt.text}"
        other = finding and finding.certain and not finding.code.startswith("driver-")
        other = other and not re.search(r"libcuda\.|nvcuda", str(finding and finding.facts.get("file")))
        if not other and (_NO_DEVICE.search(text) or _NO_WHOLE_DRIVER.search(text)):
            return result._replace(untested=no_gpu)
    if finding and (causes or (finding.certain and child.status is not None)):
        return failed(finding._replace(summary=f"{name} fails: {finding.summary}"))
    if not causes:
        summary = f"{name} {child.fate} {_DOING[stage]}.{child.last_words}"
        slow = "If this machine is only slow, pass a longer --timeout to `cujitfix doctor`. If not, reinstall"
        fix = f"{slow if child.status is None else 'Reinstall'} {name}, and see whether nvidia-smi works."
        return failed(Finding("probe-crashed", summary, fix, {"step": f"{stage} {name}", "status": child.status}))
    if stage == IMPORT and not _CUDA_WORD.search(_FOLDERS.sub("", telling[0]["text"])):
        return failed(outside)
    if stage == REHEARSAL and no_gpu:  # it may only have wanted a GPU after all
        return result._replace(untested=f"{no_gpu}, and it stopped at: {said}")
    fix = f"cujitfix does not know why {name} fails. Give this report to its makers."
    return failed(Finding("job-failed", f"{name} failed {_DOING[stage]}: {said}", fix, {}))
