"""Under `cujitfix run`, prepares what to say if this process aborts, as some packages do when a link fails."""

from cujitfix.activation import is_active, survey_with_faults
from cujitfix.system import last_words


def _advice() -> str:
    if not (surveyed := survey_with_faults()) or not surveyed.plan.faults:
        return "If CUDA is at fault, paste its last messages into `cujitfix explain`, or run `cujitfix doctor`."
    from cujitfix.repair.advice import advise

    faults = "\n".join(map(str, advise(surveyed.plan.faults, surveyed)))
    return f"These faults were known when it started, and may be why:\n{faults}"


def prepare() -> None:
    try:
        if is_active():
            last_words.on_abort(f"\ncujitfix: the program aborted. {_advice()}\n")
    except Exception:
        pass  # importing never raises
