"""`cujitfix run` on Windows, where no process can become another: explains a failure from a copy of standard error."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Sequence

from cujitfix.activation import mathdx_log
from cujitfix.activation.exceptions import HEADING
from cujitfix.cli.output import BOLD, say, say_findings
from cujitfix.system.watched_command import Transcript
from cujitfix.system.windows_relay import exit_status, run_command


def _explain(errors: bytes, log: str) -> None:
    from cujitfix.logs.cleaning import decode
    from cujitfix.logs.explanation import for_cured_process, recognise, with_mathdx_reason

    if HEADING.encode() in errors or b"\ncujitfix.errors." in errors:
        return  # the command has explained itself
    findings = with_mathdx_reason(recognise(decode(io.BytesIO(errors))), log)
    if findings:
        say(f"\n{HEADING}", BOLD, sys.stderr)
        say_findings(for_cured_process(findings, None), sys.stderr)


def run_and_explain(command: Sequence[str], environment: dict[str, str]) -> int:
    """Gives the command's exit status. Raises OSError if it cannot be started."""
    transcript = Transcript()
    with contextlib.ExitStack() as cleanup:
        log = None
        if not mathdx_log.set_by_user():
            with contextlib.suppress(OSError):
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                log = os.path.join(folder, "log")
                environment = environment | {mathdx_log.LEVEL: "1", mathdx_log.FILE: log, mathdx_log.OURS: log}
        status = run_command(command, environment, transcript.add)
        if status:
            with contextlib.suppress(OSError):
                _explain(bytes(transcript), mathdx_log.read(log))
    return exit_status(status)
