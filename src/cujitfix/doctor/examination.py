"""The parent's side of an examination: runs the probe in a fresh process, and gathers what it tells."""

import json
import os
import signal
import subprocess
import sys
from typing import Any

from cujitfix.diagnosis.explanation import explain
from cujitfix.doctor.probe import MARK
from cujitfix.findings import ERROR, NOTE, WARNING, Finding, distinct
from cujitfix.settings import read_settings

_PATIENCE_SECONDS = 300
# With this process's own sys.path, so that it examines the same environment.
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; import json, _cujitfix_command; "
    "from cujitfix.doctor.probe import main; main(json.loads(sys.argv[1]))"
)


def _crash(step: str, status: int | None, errors: bytes) -> list[Finding]:
    if status is None:
        how = f"hung for {_PATIENCE_SECONDS} seconds"
    else:
        how = f"died of {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
    last = errors.decode("utf-8", "replace").strip().rpartition("\n")[2][:300]
    summary = f"The test process {how} at the step '{step}'." + (f" Its last words: {last}" if last else "")
    fix = "Reinstall the driver." if step in ("look", "launch") else "Reinstall the library that this step uses."
    return [*explain(errors), Finding("probe-crashed", summary, fix, {"step": step, "status": status})]


def examine(prove: bool = True, headers: bool = False, cuda: str | None = None) -> dict[str, Any]:
    """The report. Its "findings" are Finding objects, and "checks" says how each real step went."""
    command = [sys.executable, "-c", _START, json.dumps({"prove": prove, "headers": headers, "cuda": cuda}), *sys.path]
    status: int | None
    try:
        child = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            env=os.environ | {"PYTHONWARNINGS": "ignore"},
        )
        status, output, errors = child.returncode, child.stdout, child.stderr
    except subprocess.TimeoutExpired as hung:
        status, output, errors = None, hung.stdout or b"", hung.stderr or b""
    messages = [
        json.loads(line[len(MARK) :])
        for line in output.splitlines()
        if line.startswith(MARK.encode()) and line.endswith(b"}")
    ]
    report: dict[str, Any] = next((message["report"] for message in reversed(messages) if "report" in message), {})
    steps = [message for message in messages if "done" in message]
    findings = [Finding(**fields) for source in (report, *steps) for fields in source.get("findings", ())]
    checks = dict.fromkeys(("compile", "link", "launch"), "skipped") | {step["done"]: step["result"] for step in steps}
    if not any("finished" in message for message in messages):
        step = next((message["begin"] for message in reversed(messages) if "begin" in message), "start")
        findings += _crash(step, status, errors)
        checks[step] = "crashed"
    if read_settings().disable:
        summary = "CUJITFIX_DISABLE is set, so importing cujitfix cures nothing. This report shows what it would do."
        findings.append(Finding("disabled", summary, "Unset CUJITFIX_DISABLE.", {}, severity=NOTE))
    findings = sorted(distinct(findings), key=lambda finding: (ERROR, WARNING, NOTE).index(finding.severity))
    return {
        **report,
        "checks": checks,
        "sound": all(finding.severity != ERROR for finding in findings),
        "findings": findings,
    }
