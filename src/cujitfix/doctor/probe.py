"""The child's side of an examination. It tells each step before taking it, so a crash can be placed."""

import json
from collections.abc import Iterable
from typing import Any

from cujitfix import activation
from cujitfix.activation.planning import survey
from cujitfix.compiler import toolchains
from cujitfix.doctor import launch
from cujitfix.doctor.children import MARK
from cujitfix.doctor.report import build_report
from cujitfix.doctor.trials import ANY_ARCH, is_busy
from cujitfix.errors import CujitError
from cujitfix.findings import WARNING, Finding
from cujitfix.inventory.driver import open_driver
from cujitfix.resolver import as_if_nothing_loaded, resolve
from cujitfix.resolver.survey import Survey
from cujitfix.settings import cuda_version, read_settings

_NO_GPU = "no GPU is visible"


def _tell(**message: Any) -> None:
    print(f"\n{MARK}{json.dumps(message, default=str)}", flush=True)


def _done(step: str, result: str, findings: Iterable[Finding] = ()) -> None:
    _tell(done=step, result=result, findings=[finding._asdict() for finding in findings])


def _build(surveyed: Survey) -> bytes | None:
    """Compile and link the probe kernel. Gives a cubin if it is one for the first GPU."""
    pin, gpus = surveyed.plan.toolchain, surveyed.inventory.gpus
    if pin.fault or surveyed.obstacle:
        return None
    arch = gpus[0].arch if gpus and not pin.arch_fault else ANY_ARCH
    step = "compile"
    try:
        _tell(begin=step)
        code = toolchains.compile(launch.HELPER + launch.KERNEL, arch=arch, cache=False)
        _done(step, "ok")
        if pin.nvjitlink and not pin.link_fault:
            step = "link"
            _tell(begin=step)
            parts = [
                toolchains.compile(text, output="ltoir", arch=arch, cache=False)
                for text in (launch.KERNEL, launch.HELPER)
            ]
            code = toolchains.link(parts, cache=False)
            _done(step, "ok")
    except CujitError as error:
        _done(step, "failed", error.findings)
        return None
    return code.data if gpus and arch == gpus[0].arch else None


def _launch(surveyed: Survey, cubin: bytes | None) -> None:
    settings = surveyed.settings
    if not surveyed.inventory.driver or settings.driver or settings.arch or not (cuda := open_driver()):
        return  # there is no driver, or the plan is for another machine
    _tell(begin="launch")
    try:
        launch.call(cuda, "cuInit", 0)
        if cubin is None:
            _done("launch", "skipped")
        elif launch.launch(cuda, cubin):
            _done("launch", "ok")
        else:
            _done(
                "launch",
                "failed",
                [Finding("launch-failed", "The test kernel gave wrong numbers.", "Check the GPU.", {})],
            )
    except launch.DriverFailure as failure:
        if failure.status == launch.NO_DEVICE:
            _tell(no_gpu=_NO_GPU)
            _done("launch", "skipped")
        elif is_busy(str(failure)):
            summary = f"The test kernel was not run: the GPU is full, or in use by another program. {failure}."
            fix, facts = "Try again when nvidia-smi shows it free.", {"status": failure.status}
            _done("launch", "skipped", [Finding("launch-failed", summary, fix, facts, severity=WARNING)])
        else:
            _done("launch", "failed", failure.findings)
    except AttributeError:  # not a whole driver
        _done("launch", "skipped")


def _why_no_gpu(surveyed: Survey) -> str:
    """Empty if kernels can be run here."""
    if surveyed.settings.driver or surveyed.settings.arch:
        return f"CUJITFIX_{'DRIVER' if surveyed.settings.driver else 'ARCH'} describes another machine"
    if not surveyed.inventory.driver:
        return "there is no driver"
    if not surveyed.inventory.gpus:
        return _NO_GPU
    return "" if hasattr(open_driver(), "cuLaunchKernel") else "the driver cannot run kernels"


def main(options: dict[str, Any]) -> None:
    settings = read_settings()
    if cuda := cuda_version(options["cuda"] or ""):
        settings = settings._replace(cuda=cuda, cuda_source="--cuda ")
    settings = settings._replace(shared_only=options["wishes"].get("shared", False))
    _tell(begin="look")
    surveyed = survey(settings, thorough=True)
    _tell(no_gpu=_why_no_gpu(surveyed), report=build_report(surveyed, options["wishes"]))
    _tell(begin="load")
    pinned = activation.pin(settings)
    unbridged = [fault for fault in pinned.plan.faults if fault.facts.get("bridge_failed")]
    if activation.defects:
        inventory = as_if_nothing_loaded(survey(settings, activation.defects, thorough=True).inventory)
        surveyed = surveyed._replace(inventory=inventory, plan=resolve(inventory, surveyed.request))
        _tell(report=build_report(surveyed, options["wishes"]))
    if unbridged:
        _done("load", "failed", unbridged)
    if options["prove"]:
        _launch(surveyed, _build(surveyed))
    _tell(finished=True)
