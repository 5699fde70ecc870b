"""Turns what went wrong in a compile into an error with a cause and a fix."""

from collections.abc import Sequence

from cujitfix.compiler.calls import NvvmCall
from cujitfix.compiler.diagnostics import parse_diagnostics
from cujitfix.compiler.messages import recognise
from cujitfix.compiler.native import CRASHED, Result
from cujitfix.errors import CompileError
from cujitfix.findings import Finding
from cujitfix.inventory import with_gpus
from cujitfix.inventory.model import Copy
from cujitfix.releases import Arch, archs_of
from cujitfix.remedies import ByHand
from cujitfix.resolver import faults, resolve_private
from cujitfix.resolver.plan import Pair
from cujitfix.resolver.survey import Survey

_NVRTC_INVALID_OPTION, _NVRTC_BUILTIN_FAILURE = 5, 7
_NVVM_INVALID_OPTION = 7
_SHOWN_LOG_CHARACTERS = 8000


def _in_use(pair: Pair) -> dict[str, str]:
    return {copy.kind: str(copy) for copy in (pair.nvrtc, pair.nvjitlink) if copy}


def advised(findings: Sequence[Finding], pair: Pair, surveyed: Survey) -> list[Finding]:
    from cujitfix.repair.advice import advise

    return [finding.with_facts(toolchain=_in_use(pair)) for finding in advise(findings, surveyed)]


def details_of(pair: Pair, log: str) -> str:
    cut = (
        f"\n... {len(log) - _SHOWN_LOG_CHARACTERS} more characters are in .log"
        if len(log) > _SHOWN_LOG_CHARACTERS
        else ""
    )
    shown = f"\n{log[:_SHOWN_LOG_CHARACTERS].rstrip()}{cut}\n" if log.strip() else ""
    return shown + "\n" + "\n".join(f"Using {copy}" for copy in _in_use(pair).values())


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
    return finding.with_remedies(*finding.all_remedies, ByHand(f"Then: {private}"))


def _crash(result: Result, compiler: str) -> Finding:
    summary = f"{compiler} did not finish. {result.log.splitlines()[-1]}"
    fix = "If memory ran out, pass fewer workers. If it happens again on this source, try another CUDA release."
    return Finding("compiler-crashed", summary, fix, {})


def nvvm_error(result: Result, call: NvvmCall, target: Arch) -> CompileError:
    diagnostics = parse_diagnostics(result.log)
    reason = next(iter(result.log.strip().splitlines()), f"status {result.status}")
    if result.status == CRASHED:
        finding = _crash(result, "libNVVM")._replace(fix="Check that the IR is whole, and written for this libNVVM.")
    elif result.status == _NVVM_INVALID_OPTION and "-arch=" in reason:
        fix = "Use a CUDA release that knows it."
        finding = Finding("arch-unsupported", f"libNVVM does not know {target}.", fix, {"arch": str(target)})
    elif result.status == _NVVM_INVALID_OPTION:
        finding = Finding("invalid-option", f"libNVVM says: {reason}", "Correct the options.", {})
    else:
        finding = Finding("source-error", f"libNVVM refused {call.name}: {reason}", "Correct the IR.", {})
    details = f"\n{result.log[:_SHOWN_LOG_CHARACTERS].rstrip()}\n\nUsing {call.nvvm_path}"
    return CompileError([finding], details, result.log, diagnostics)


def compile_error(
    pair: Pair, surveyed: Survey, result: Result, target: Arch, output: str, flags: Sequence[str]
) -> CompileError:
    assert pair.nvrtc
    diagnostics = parse_diagnostics(result.log)
    finding = recognise(diagnostics)
    own_folders = any(flag.startswith(("-I", "--include-path")) for flag in flags)
    if result.status == CRASHED:
        finding = _crash(result, "NVRTC")
    elif result.status == _NVRTC_INVALID_OPTION and "--gpu-architecture" in result.log:
        finding = _arch_finding(pair.nvrtc, surveyed, target)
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

        finding = missing_headers(finding, pair.nvrtc, surveyed)
    elif not finding or (finding.code == "header-mismatch" and not own_folders):  # the headers that we chose do match
        first = next((item for item in diagnostics if item.severity == "error"), None)
        summary = str(first._replace(source="")) if first else f"NVRTC failed with status {result.status}."
        facts = {"file": first.file, "line": first.line} if first else {}
        finding = Finding("source-error", summary, "Correct the source.", facts)
    return CompileError(advised([finding], pair, surveyed), details_of(pair, result.log), result.log, diagnostics)
