"""The child's side of a package's job. It is run by its path, since a job without cujitfix must not import cujitfix."""

import faulthandler
import os
import pickle
import runpy
import sys
import traceback
from typing import Any

_MAX_CAUSES, _MAX_LETTERS = 10, 20_000
_GRACE_SECONDS = 10


class WrongNumbers(Exception):
    pass


def _causes(error: BaseException | None, script: str) -> list[dict[str, Any]]:
    """The exception and those behind it, the earliest first."""
    causes: list[dict[str, Any]] = []
    while error is not None and len(causes) < _MAX_CAUSES:
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        text = str(error)[:_MAX_LETTERS]
        causes.insert(0, {"type": type(error).__name__, "text": text, "in_script": files[-1:] == [script]})
        error = error.__cause__ or error.__context__
    return causes


def main(options: dict[str, Any]) -> None:
    def tell(**message: Any) -> None:
        os.write(1, f"\n{options['mark']}{pickle.dumps(message).hex()}\n".encode())

    def expect(numbers: list[float]) -> None:
        if numbers != options["numbers"]:
            raise WrongNumbers(f"the GPU gave {numbers} in place of {options['numbers']}")

    # It ends by itself if the doctor is killed, and a crash leaves no core file.
    faulthandler.dump_traceback_later(options["seconds"] + _GRACE_SECONDS, exit=True, file=2)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        runpy.run_path(options["script"], options["names"] | {"tell": tell, "expect": expect}, "__main__")
    except BaseException as error:
        tell(raised=_causes(error, options["script"]))
    tell(finished=True)
    os._exit(0)  # tearing CUDA down is slow, and proves nothing
