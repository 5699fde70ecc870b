"""Turns what went wrong in a compile or a link into an error with a cause and a fix."""

from collections.abc import Sequence

from cujitfix.compiler.diagnostics import parse_diagnostics
from cujitfix.compiler.inputs import Input, strong_definitions
from cujitfix.compiler.messages import recognise
from cujitfix.compiler.native import Result
from cujitfix.errors import CompileError, LinkError, ToolchainError
from cujitfix.findings import Finding
from cujitfix.inventory import with_gpus
from cujitfix.inventory.model import Copy
from cujitfix.releases import FIRST_WITH_LINKER, Arch, archs_of
from cujitfix.resolver import faults, resolve_private
from cujitfix.resolver.plan import Pin
from cujitfix.resolver.rules import linker_fits
from cujitfix.resolver.survey import Survey
from cujitfix.system.common import BinaryError

_NVRTC_INVALID_OPTION, _NVRTC_BUILTIN_FAILURE = 5, 7
_NVJITLINK_UNRECOGNIZED_OPTION = 1
_SHOWN_LOG_CHARACTERS = 8000
_NEWER_THAN_LINKER = ("nvvmAddNVVMContainerToProgram", "newer than tool", "Unsupported .version")
_KINDS = {"ltoir": "LTO-IR", "ptx": "PTX"}


def _in_use(pin: Pin) -> dict[str, str]:
    return {copy.kind: str(copy) for copy in (pin.nvrtc, pin.nvjitlink) if copy}


def _advised(findings: Sequence[Finding], pin: Pin, surveyed: Survey) -> list[Finding]:
    from cujitfix.repair.advice import advise

    return [
        finding._replace(facts={**finding.facts, "toolchain": _in_use(pin)}) for finding in advise(findings, surveyed)
    ]


def _details(pin: Pin, log: str) -> str:
    cut = (
        f"\n... {len(log) - _SHOWN_LOG_CHARACTERS} more characters are in .log"
        if len(log) > _SHOWN_LOG_CHARACTERS
        else ""
    )
    shown = f"\n{log[:_SHOWN_LOG_CHARACTERS].rstrip()}{cut}\n" if log.strip() else ""
    return shown + "\n" + "\n".join(f"Using {copy}" for copy in _in_use(pin).values())


def _arch_finding(nvrtc: Copy, surveyed: Survey, target: Arch) -> Finding:
    from cujitfix.repair.advice import advise

    finding = faults.arch_unsupported(nvrtc, [target.number])
    if target.number in archs_of(nvrtc.version):
        return finding._replace(
            summary=f"{nvrtc} does not know {target}.", fix="Drop the suffix, or use a later NVRTC."
        )
    request = surveyed.request._replace(arch=target.number)
    private = f'Compile on `cujitfix.ensure_toolchain(arch="{target}")`.'
    if not resolve_private(surveyed.inventory, request).first_fault:
        return finding._replace(fix=private)
    if target.number in [gpu.arch for gpu in with_gpus(surveyed.inventory, exact=False).gpus or ()]:
        return finding
    # The default toolchain serves this machine's GPUs, so a fetched NVRTC for another would not become it.
    (finding,) = advise([finding], surveyed._replace(request=request))
    return finding._replace(fix=f"{finding.fix}\nThen: {private}")


def compile_error(
    pin: Pin, surveyed: Survey, result: Result, target: Arch, output: str, flags: Sequence[str]
) -> CompileError:
    assert pin.nvrtc
    diagnostics = parse_diagnostics(result.log)
    finding = recognise(diagnostics)
    own_folders = any(flag.startswith(("-I", "--include-path")) for flag in flags)
    if result.status == _NVRTC_INVALID_OPTION and "--gpu-architecture" in result.log:
        finding = _arch_finding(pin.nvrtc, surveyed, target)
    elif result.status == _NVRTC_INVALID_OPTION:
        finding = Finding(
            "invalid-option", result.log.strip() or "NVRTC refused an option.", "Correct the options.", {}
        )
    elif result.status == _NVRTC_BUILTIN_FAILURE:
        finding = Finding("builtins-not-found", result.log.strip(), "Reinstall NVRTC.", {})
    elif not result.status:
        summary = f"NVRTC made no {output}: an option asks for another kind of output."
        finding = Finding("invalid-option", summary, "Choose the kind with output=, not with an option.", {})
    elif finding and finding.code == "header-not-found":
        from cujitfix.repair.advice import missing_headers

        finding = missing_headers(finding, pin.nvrtc, surveyed)
    elif not finding or (finding.code == "header-mismatch" and not own_folders):  # the headers that we chose do match
        first = next((item for item in diagnostics if item.severity == "error"), None)
        summary = str(first._replace(source="")) if first else f"NVRTC failed with status {result.status}."
        facts = {"file": first.file, "line": first.line} if first else {}
        finding = Finding("source-error", summary, "Correct the source.", facts)
    return CompileError(_advised([finding], pin, surveyed), _details(pin, result.log), result.log, diagnostics)


def no_linker(pin: Pin, surveyed: Survey) -> ToolchainError:
    assert pin.nvrtc
    finding = faults.linker_not_found(pin.nvrtc.version.release, pin.reasons)
    if pin.major < FIRST_WITH_LINKER:
        finding = finding._replace(summary=f"CUDA {pin.major} has no nvJitLink.", fix="Use CUDA 12 or later to link.")
    return ToolchainError(_advised([finding], pin, surveyed), _details(pin, ""))


def _refusal(finding: Finding, pin: Pin, surveyed: Survey, log: str = "") -> LinkError:
    return LinkError(_advised([finding], pin, surveyed), _details(pin, log), log or finding.summary)


def _too_new(item: Input, linker: Copy) -> Finding:
    wrote = f"CUDA {item.producer}" if item.producer else "some CUDA"
    least = f"{item.producer.release} or later" if item.producer else "of that release"
    return Finding(
        "linker-older-than-code",
        f"Link input {item.name} is {_KINDS.get(item.kind, item.kind)} from {wrote}, newer than {linker.title}.",
        f"Link with nvJitLink {least}, or compile the input with CUDA {linker.version.release} or earlier.",
        {"input": item.name, "code": item.producer and str(item.producer), "linker": str(linker.version)},
    )


def check_inputs(pin: Pin, surveyed: Survey, linker: Copy, inputs: Sequence[Input]) -> None:
    for item in inputs:
        if item.producer and not linker_fits(linker, item.producer):
            raise _refusal(_too_new(item, linker), pin, surveyed)
    if pin.link_fault and pin.link_fault.code == "linker-too-old":
        raise _refusal(pin.link_fault, pin, surveyed)


def check_arch(pin: Pin, surveyed: Survey, linker: Copy, target: Arch) -> None:
    """Some releases answer an unknown architecture with an internal error, printed to standard error."""
    if target.number not in archs_of(linker.version):
        summary, fix = f"{linker} cannot link for {target}.", "Use a CUDA release that knows it."
        raise _refusal(Finding("arch-unsupported", summary, fix, {"arch": str(target)}), pin, surveyed)


def check_definitions(pin: Pin, surveyed: Survey, inputs: Sequence[Input]) -> None:
    """From 12.8 on, nvJitLink reports success for a symbol that two cubins or PTX files define, and can crash."""
    owners: dict[str, str] = {}
    for item in inputs if len(inputs) > 1 else ():
        try:
            symbols = strong_definitions(item)
        except BinaryError:
            continue  # nvJitLink will refuse it
        if twice := min(symbols.intersection(owners), default=None):
            summary = f"{twice} is defined by both link input {owners[twice]} and {item.name}."
            fix = "Define it once, or mark it inline or static."
            raise _refusal(Finding("duplicate-symbol", summary, fix, {"symbol": twice}), pin, surveyed)
        owners |= dict.fromkeys(symbols, item.name)


def _link_cause(result: Result, target: Arch, linker: Copy, inputs: Sequence[Input]) -> Finding:
    culprit = None if result.culprit is None else inputs[result.culprit]
    if result.status == _NVJITLINK_UNRECOGNIZED_OPTION:
        return Finding("invalid-option", f"nvJitLink says: {result.log.strip()}", "Correct the options.", {})
    if culprit and culprit.arch and (culprit.arch > target or (culprit.kind == "cubin" and culprit.arch != target)):
        summary = f"Link input {culprit.name} is for {culprit.arch}, and cannot be linked for {target}."
        return Finding("invalid-input", summary, "Compile every input for one architecture.", {"input": culprit.name})
    if culprit and any(sign in result.log for sign in _NEWER_THAN_LINKER):
        return _too_new(culprit._replace(producer=None), linker)
    if recognised := recognise(parse_diagnostics(result.log)):
        return recognised
    if culprit:
        fix = f"Check that it is whole, and holds relocatable code (-rdc=true) for {target}."
        return Finding("invalid-input", f"nvJitLink refused link input {culprit.name}.", fix, {"input": culprit.name})
    if "ERROR 1: finish" in result.log:  # before 12.8 the reason goes only to standard error
        summary = "The link failed at its last step, as it does when a symbol is never defined."
        return Finding("undefined-symbol", summary, "See standard error for its name.", {}, certain=False)
    if not result.status:
        return Finding("invalid-option", "nvJitLink made no cubin.", "Drop options that ask for other output.", {})
    return Finding(
        "invalid-input", f"nvJitLink failed with status {result.status}.", "Check the inputs and options.", {}, False
    )


def link_error(pin: Pin, surveyed: Survey, result: Result, target: Arch, inputs: Sequence[Input]) -> LinkError:
    assert pin.nvjitlink
    return _refusal(_link_cause(result, target, pin.nvjitlink, inputs), pin, surveyed, result.log)
