"""The command line. It never activates cujitfix in its own process."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from cujitfix import __version__
from cujitfix.doctor import DEFAULT_SECONDS
from cujitfix.doctor.spelling import Spelling, for_this_shell
from cujitfix.errors import CujitError
from cujitfix.releases import parse_arch
from cujitfix.settings import cuda_version

_MOST_SECONDS = 86400


def _folder(path: str) -> str:
    if not os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"{path!r} is not a folder")
    return path


def _cuda(text: str) -> str:
    if not cuda_version(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a CUDA version, such as 12 or 12.8")
    return text


def _seconds(text: str) -> int:
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= _MOST_SECONDS):
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a whole number of seconds, from 1 to {_MOST_SECONDS}")
    return int(text)


def _archs(text: str) -> list[int | str]:
    archs: list[int | str] = []
    for word in text.replace(";", " ").replace(",", " ").split() or [""]:
        if word != "native" and not parse_arch(word):
            raise argparse.ArgumentTypeError(f"{word[:40]!r} is neither native nor an architecture, such as sm_89")
        archs.append(arch.number if (arch := parse_arch(word)) else word)
    return archs


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cujitfix", description="Makes other packages' CUDA code run.")
    parser.add_argument("--version", action="version", version=f"cujitfix {__version__}")
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")

    def command(name: str, job: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=job, description=job)

    doctor = command("doctor", "test each CUDA package of this environment, and say what to do")
    doctor.add_argument("--quick", action="store_true", help="only look: import no package, and run no kernel")
    doctor.add_argument(
        "--timeout", type=_seconds, default=DEFAULT_SECONDS, metavar="SECONDS", help="each test's time limit"
    )
    explain = command("explain", "give the cause of a log")
    explain.add_argument("file", nargs="?", default="-", metavar="FILE", help="the log; by default, standard input")
    for reporter in (doctor, explain):
        reporter.add_argument("--json", action="store_true", help="print one JSON object")

    fix = command("fix", "fetch what is missing into cujitfix's own store, or change packages")
    fix.add_argument("-y", "--yes", action="store_true", help="do not ask")
    fix.add_argument(
        "--wheels", "--find-links", type=_folder, metavar="DIR", help="take wheels from DIR, not from the network"
    )
    fix.add_argument("--headers", action="store_true", help="also fetch CUDA's headers, for compile()")
    fix.add_argument("--cuda", type=_cuda, metavar="VERSION", help="fetch this CUDA, such as 12 or 12.8")
    fix.add_argument(
        "--add",
        action="append",
        default=[],
        metavar="WHAT",
        help="also provide this part (nvcc, g++, ptxas, nvvm, headers) or library (libcublas.so.12)",
    )
    fix.add_argument("--shared", action="store_true", help="store inside the environment, for all who can use it")
    fix.add_argument(
        "--change-packages", action="store_true", help="also reinstall or remove packages, as the plan shows"
    )
    instead = fix.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="only print the plan")
    instead.add_argument("--undo", action="store_true", help="take back the last change of packages")
    instead.add_argument("--list", action="store_true", help="list the store")
    instead.add_argument(
        "--clear",
        nargs="?",
        const="this",
        choices=("this", "all"),
        help="remove what was fetched for this environment, or for all",
    )

    run = command("run", "run a command and its Python children under cujitfix, and explain a failure")
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    hook = command("hook", "activate cujitfix in every program of this environment")
    hook.add_argument("action", choices=("install", "remove", "status"))
    home = command("home", "print a complete CUDA toolkit folder, made from what is on the disk")
    build = command("build", "run a command that compiles CUDA code, with a toolchain that fits this environment")
    build.add_argument("-y", "--yes", action="store_true", help="do not ask")
    env = command("env", "print the variables that `build` sets, for this shell")
    for builder in (build, env):
        builder.add_argument(
            "--arch",
            type=_archs,
            default=[],
            metavar="LIST",
            help="compile only for these GPUs: native, or sm_86,sm_90",
        )
    build.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    for worker in (doctor, fix, build, env, home, hook):
        worker.add_argument("--python", metavar="PATH", help="work on this Python, or this environment's folder")
    return parser


def _run(arguments: argparse.Namespace, argv: Sequence[str], caller: dict[str, str] | None) -> int:
    arguments.chosen_by = caller and caller["chosen_by"]
    if caller:
        from cujitfix.cli import output

        output.spell_commands(Spelling(caller["launcher"], elsewhere=True))
        if arguments.name != "doctor":  # its report says so
            output.say(f"Working on {sys.prefix} ({caller['chosen_by']}).", file=sys.stderr)
    elif "python" in arguments:
        from cujitfix.cli import environments, output

        try:
            if target := environments.choose(arguments):
                return environments.run_in(target, argv, fetches=arguments.name in ("fix", "build"))
        except environments.UnusablePython as error:
            output.say(f"cujitfix: {error}.", file=sys.stderr)
            return 2
        output.spell_commands(for_this_shell())
    return int(importlib.import_module(f"cujitfix.cli.{arguments.name}").run(arguments))


def main(argv: Sequence[str] | None = None, caller: dict[str, str] | None = None) -> int:
    """`caller` is given when another environment's cujitfix has started this one, for --python."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a legacy console lacks most letters
    parser = _parser()
    arguments = parser.parse_args(argv)
    if "command" in arguments:
        arguments.command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
        if not arguments.command:
            example = "python train.py" if arguments.name == "run" else "pip install causal-conv1d"
            parser.error(f"{arguments.name} needs a command, as in: cujitfix {arguments.name} -- {example}")
    try:
        return _run(arguments, sys.argv[1:] if argv is None else argv, caller)
    except CujitError as error:
        from cujitfix.cli.output import say_findings

        say_findings(error.findings, sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it flushes at exit
        return 1
