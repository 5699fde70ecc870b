"""The child's side of an examination. It tells each step before taking it, so a crash can be placed."""

from collections.abc import Iterable

from cujitfix import activation
from cujitfix.activation.planning import survey
from cujitfix.compiler import api
from cujitfix.doctor import launch
from cujitfix.doctor.children import tell
from cujitfix.doctor.looking import NO_GPU, look_at
from cujitfix.doctor.trials import ANY_ARCH, is_busy
from cujitfix.errors import CujitError
from cujitfix.findings import NOTE, WARNING, Finding
from cujitfix.inventory.driver import open_driver
from cujitfix.inventory.hardware import look_at_hardware
from cujitfix.repair.wants import Wishes
from cujitfix.resolver import as_if_nothing_loaded, resolve
from cujitfix.resolver.hidden_gpu import NO_CARD, first_broken_link, lacks_card
from cujitfix.resolver.survey import Survey
from cujitfix.settings import cuda_version, read_settings


def _done(step: str, result: str, findings: Iterable[Finding] = ()) -> None:
    tell(done=step, result=result, findings=list(findings))


def _build(surveyed: Survey) -> bytes | None:
    """Compile and link the probe kernel. Gives a cubin if it is one for the first GPU."""
    pair, gpus = surveyed.plan.toolchain, surveyed.inventory.gpus
    if pair.fault or surveyed.obstacle:
        return None
    arch = gpus[0].arch if gpus and not pair.arch_fault else ANY_ARCH
    step = "compile"
    try:
        tell(begin=step)
        code = api.compile(launch.HELPER + launch.KERNEL, arch=arch, cache=False)
        _done(step, "ok")
        if pair.nvjitlink and not pair.link_fault:
            step = "link"
            tell(begin=step)
            parts = [
                api.compile(text, output="ltoir", arch=arch, cache=False) for text in (launch.KERNEL, launch.HELPER)
            ]
            code = api.link(parts, cache=False)
            _done(step, "ok")
    except CujitError as error:
        _done(step, "failed", error.findings)
        return None
    return code.data if gpus and arch == gpus[0].arch else None


def _is_gpu_hidden(surveyed: Survey, wishes: Wishes) -> bool:
    """Tells why no GPU can be used, if the machine shows it."""
    if any(problem.code == "driver-stub" and not problem.is_cured for problem in surveyed.inventory.problems):
        return False
    tell(begin="look")
    hardware = look_at_hardware()
    if (finding := first_broken_link(hardware)) is None:
        if lacks_card(hardware) and hardware.init in (None, launch.NO_DEVICE):
            tell(no_gpu=NO_CARD)
        return False
    if wishes.may_be_image_build and not hardware.has_libraries:
        finding = finding._replace(severity=NOTE)
    tell(no_gpu="the GPU is hidden")
    _done("launch", "skipped", [finding])
    return True


def _launch(surveyed: Survey, cubin: bytes | None, wishes: Wishes) -> None:
    if not surveyed.inventory.driver or not (cuda := open_driver()):
        _is_gpu_hidden(surveyed, wishes)
        return
    tell(begin="launch")
    try:
        if status := cuda.cuInit(0):
            if status == launch.NO_DEVICE:
                tell(no_gpu=NO_GPU)
            if _is_gpu_hidden(surveyed, wishes) or status == launch.NO_DEVICE:
                return
            raise launch.DriverFailure("cuInit", status)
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
        if is_busy(str(failure)):
            tell(busy=True)
            summary = f"The test kernel was not run: the GPU is full, or in use by another program. {failure}."
            fix, facts = "Try again when nvidia-smi shows it free.", {"status": failure.status}
            _done("launch", "skipped", [Finding("launch-failed", summary, fix, facts, severity=WARNING)])
        else:
            _done("launch", "failed", failure.findings)
    except AttributeError:  # not a whole driver
        _done("launch", "skipped")


def main(prove: bool, wishes: Wishes) -> None:
    settings = read_settings()._replace(shared_only=wishes.shared)
    if cuda := cuda_version(wishes.cuda or ""):
        settings = settings._replace(cuda=cuda, cuda_source="--cuda ")
    tell(begin="look")
    surveyed = survey(settings, thorough=True)
    tell(look=look_at(surveyed, wishes))
    tell(begin="load")
    failures = activation.preload(settings).failures
    if activation.defects:
        inventory = as_if_nothing_loaded(survey(settings, activation.defects, thorough=True).inventory)
        surveyed = surveyed._replace(inventory=inventory, plan=resolve(inventory, surveyed.request))
        tell(look=look_at(surveyed, wishes))
    if failures:
        _done("load", "failed", failures)
    cubin = _build(surveyed) if prove else None
    if settings.driver or settings.arch:
        pass  # the plan is for another machine
    elif prove:
        _launch(surveyed, cubin, wishes)
    elif not surveyed.inventory.gpus:
        _is_gpu_hidden(surveyed, wishes)
    tell(finished=True)
