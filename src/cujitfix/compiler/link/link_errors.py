"""The checks around a link, and the errors for what goes wrong in one."""

import re
from collections.abc import Sequence

from cujitfix.compiler.compile_errors import advised, details_of
from cujitfix.compiler.diagnostics import parse_diagnostics
from cujitfix.compiler.link import fatbin
from cujitfix.compiler.link.cubin import Cubin
from cujitfix.compiler.link.inputs import Input, strong_definitions, visible_kernels
from cujitfix.compiler.messages import recognise
from cujitfix.compiler.native import CRASHED, Result
from cujitfix.errors import LinkError, ToolchainError
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy
from cujitfix.releases import FIRST_WITH_LINKER, Arch, archs_of
from cujitfix.resolver import faults
from cujitfix.resolver.plan import Pair
from cujitfix.resolver.rules import linker_fits
from cujitfix.resolver.survey import Survey
from cujitfix.system.common import BinaryError

_NVJITLINK_UNRECOGNIZED_OPTION = 1
_NEWER_THAN_LINKER = ("nvvmAddNVVMContainerToProgram", "newer than tool", "Unsupported .version")
_KINDS = {"ltoir": "LTO-IR", "ptx": "PTX"}


def no_linker(pair: Pair, surveyed: Survey) -> ToolchainError:
    assert pair.nvrtc
    finding = faults.linker_not_found(pair.nvrtc.version.release, pair.reasons)
    if pair.major < FIRST_WITH_LINKER:
        finding = finding._replace(summary=f"CUDA {pair.major} has no nvJitLink.", fix="Use CUDA 12 or later to link.")
    return ToolchainError(advised([finding], pair, surveyed), details_of(pair, ""))


def _refusal(finding: Finding, pair: Pair, surveyed: Survey, log: str = "") -> LinkError:
    return LinkError(advised([finding], pair, surveyed), details_of(pair, log), log or finding.summary)


def _bad_input(item: Input, summary: str, fix: str) -> Finding:
    return Finding("invalid-input", summary, fix, {"input": item.name})


def _too_new(item: Input, linker: Copy) -> Finding:
    wrote = f"CUDA {item.producer}" if item.producer else "some CUDA"
    least = f"{item.producer.release} or later" if item.producer else "of that release"
    return Finding(
        "linker-older-than-code",
        f"Link input {item.name} is {_KINDS.get(item.kind, item.kind)} from {wrote}, newer than {linker.title}.",
        f"Link with nvJitLink {least}, or compile the input with CUDA {linker.version.release} or earlier.",
        {"input": item.name, "code": item.producer and str(item.producer), "linker": str(linker.version)},
    )


def check_inputs(pair: Pair, surveyed: Survey, linker: Copy, inputs: Sequence[Input], output: str) -> None:
    for item in inputs:
        if output == "ptx" and item.kind != "ltoir" and all(entry.kind != fatbin.LTOIR for entry in item.entries):
            summary = f"Link input {item.name} holds no LTO-IR, and only that can be linked to PTX."
            raise _refusal(_bad_input(item, summary, 'Compile it with output="ltoir".'), pair, surveyed)
        if item.producer and not linker_fits(linker, item.producer):
            raise _refusal(_too_new(item, linker), pair, surveyed)
    if pair.link_fault and pair.link_fault.code == "linker-too-old":
        raise _refusal(pair.link_fault, pair, surveyed)


def check_arch(pair: Pair, surveyed: Survey, linker: Copy, target: Arch, inputs: Sequence[Input]) -> None:
    """Some releases answer an unknown architecture with an internal error, printed to standard error."""
    if target.number not in archs_of(linker.version):
        summary, fix = f"{linker} cannot link for {target}.", "Use a CUDA release that knows it."
        raise _refusal(Finding("arch-unsupported", summary, fix, {"arch": str(target)}), pair, surveyed)
    for item in inputs:  # nvJitLink would pass over it in silence
        if item.entries and item.kind != "archive" and not any(entry.serves(target) for entry in item.entries):
            held = ", ".join(map(str, sorted({entry.arch for entry in item.entries})))
            summary = f"Link input {item.name} holds code for {held}, and none for {target}."
            raise _refusal(_bad_input(item, summary, f"Build it for {target} too."), pair, surveyed)


def check_kernels(pair: Pair, surveyed: Survey, result: Result, target: Arch, inputs: Sequence[Input]) -> None:
    """nvJitLink drops some damaged inputs and still reports success."""
    for item in inputs:
        try:
            lost = min(visible_kernels(item, target) - Cubin(result.data).kernels(), default=None)
        except BinaryError:
            lost = "code"
        if lost:
            summary = f"The link lost {lost} of link input {item.name}, which is probably damaged."
            raise _refusal(_bad_input(item, summary, "Build or copy it again."), pair, surveyed, result.log)


def check_definitions(pair: Pair, surveyed: Survey, inputs: Sequence[Input]) -> None:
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
            raise _refusal(Finding("duplicate-symbol", summary, fix, {"symbol": twice}), pair, surveyed)
        owners |= dict.fromkeys(symbols, item.name)


def hides_undefined_symbol(result: Result) -> bool:
    """Before 13.0, nvJitLink names a symbol that a cubin or PTX lacks only on standard error."""
    return bool(re.search(r"ERROR [19]: finish", result.log)) and not recognise(parse_diagnostics(result.log))


def _link_cause(result: Result, target: Arch, linker: Copy, inputs: Sequence[Input]) -> Finding:
    culprit = None if result.culprit is None else inputs[result.culprit]
    if result.status == CRASHED:
        names = ", ".join(item.name for item in inputs)
        summary = f"nvJitLink crashed on its inputs ({names}). {result.log.splitlines()[-1]}"
        return Finding("invalid-input", summary, "One is probably damaged: build or copy it again.", {}, certain=False)
    if result.status == _NVJITLINK_UNRECOGNIZED_OPTION:
        return Finding("invalid-option", f"nvJitLink says: {result.log.strip()}", "Correct the options.", {})
    if culprit and culprit.arch and (culprit.arch > target or (culprit.kind == "cubin" and culprit.arch != target)):
        summary = f"Link input {culprit.name} is for {culprit.arch}, and cannot be linked for {target}."
        return _bad_input(culprit, summary, "Compile every input for one architecture.")
    if culprit and any(sign in result.log for sign in _NEWER_THAN_LINKER):
        return _too_new(culprit._replace(producer=None), linker)
    if recognised := recognise(parse_diagnostics(result.log)):
        return recognised
    if culprit:
        fix = f"Check that it is whole, and holds relocatable code (-rdc=true) for {target}."
        return _bad_input(culprit, f"nvJitLink refused link input {culprit.name}.", fix)
    if hides_undefined_symbol(result):
        summary = "The link failed at its last step, as it does when a symbol is never defined."
        return Finding("undefined-symbol", summary, "See standard error for its name.", {}, certain=False)
    if not result.status:
        return Finding("invalid-option", "nvJitLink made nothing.", "Drop options that ask for other output.", {})
    return Finding(
        "invalid-input", f"nvJitLink failed with status {result.status}.", "Check the inputs and options.", {}, False
    )


def link_error(pair: Pair, surveyed: Survey, result: Result, target: Arch, inputs: Sequence[Input]) -> LinkError:
    assert pair.nvjitlink
    return _refusal(_link_cause(result, target, pair.nvjitlink, inputs), pair, surveyed, result.log)
