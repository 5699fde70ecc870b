"""`cujitfix explain`."""

import argparse
import sys

from cujitfix.cli.output import print_json, say, say_findings
from cujitfix.doctor.as_json import of_finding
from cujitfix.logs.cleaning import decode
from cujitfix.logs.explanation import recognise
from cujitfix.logs.suggestions import with_suggestions
from cujitfix.logs.this_machine import with_this_machine


def run(arguments: argparse.Namespace) -> int:
    try:
        if arguments.file != "-":
            with open(arguments.file, "rb") as file:
                findings = recognise(decode(file))
        else:
            if sys.stdin and sys.stdin.isatty():
                say("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).", file=sys.stderr)
            findings = recognise(decode(sys.stdin.buffer)) if sys.stdin else []
    except OSError as error:
        say(f"cujitfix explain: cannot read {arguments.file}: {error.strerror}", file=sys.stderr)
        return 2
    findings = with_this_machine(with_suggestions(findings))
    if arguments.json:
        print_json({"findings": list(map(of_finding, findings))})
    elif findings:
        say_findings(findings)
    else:
        say("Nothing in this log is recognised as a failure of CUDA's compilers or driver. Try `cujitfix doctor`.")
    return int(not findings)
