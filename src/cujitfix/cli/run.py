"""`cujitfix run`."""

import argparse
import contextlib
import io
import os
import sys
import tempfile

from cujitfix.activation import mathdx_log
from cujitfix.cli.output import BOLD, say, say_findings
from cujitfix.cli.transcript import Transcript
from cujitfix.system import host

if sys.platform == "win32":
    from cujitfix.system.windows_relay import exit_status, run_command
else:
    from cujitfix.system.linux_relay import exit_status, run_command

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def _explain(errors: bytes, log: str) -> None:
    from cujitfix.activation.exceptions import HEADING
    from cujitfix.diagnosis.explanation import for_cured_process, recognise, with_mathdx_reason
    from cujitfix.diagnosis.logtext import decode

    if HEADING.encode() in errors or b"\ncujitfix.errors." in errors:
        return  # the command has explained itself
    findings = with_mathdx_reason(recognise(decode(io.BytesIO(errors))), log)
    if findings:
        say(f"\n{HEADING}", BOLD, sys.stderr)
        say_findings(for_cured_process(findings, None), sys.stderr)


def run(arguments: argparse.Namespace) -> int:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, (_STARTUP, os.environ.get("PYTHONPATH"))))}
    transcript = Transcript()
    with contextlib.ExitStack() as cleanup:
        log = None
        if not mathdx_log.set_by_user():
            with contextlib.suppress(OSError):
                log = host.nameless_file()
            with contextlib.suppress(OSError):
                log = log or os.path.join(
                    cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "log"
                )
        if log:
            environment |= {mathdx_log.LEVEL: "1", mathdx_log.FILE: log, mathdx_log.OURS: log}
        try:
            status = run_command(arguments.command, environment, transcript.add)
        except OSError as error:
            say(f"cujitfix run: {arguments.command[0]}: {error.strerror}", file=sys.stderr)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        if status:
            with contextlib.suppress(OSError):
                _explain(bytes(transcript), mathdx_log.read(log))
    return exit_status(status)
