"""Puts remedies in words and commands. Nothing else does, and nothing reads the result back."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cujitfix import remedies, store
from cujitfix.findings import Finding
from cujitfix.remedies import Remedy
from cujitfix.repair import installers, projects, system_packages
from cujitfix.system import host

_ACTIVATE = {
    remedies.CURES: "Import cujitfix first, or run `cujitfix hook install`.",
    remedies.CAME_LATE: "Import cujitfix first, before any CUDA package, or run `cujitfix hook install`. "
    "In a notebook, restart the kernel.",
    remedies.NEEDS_RESTART: "Restart the kernel (or the program), and import cujitfix before any CUDA package.",
    remedies.MAY_CURE: "Run the program under `cujitfix run --`, or put `import cujitfix` first: "
    "that cures it if a fitting copy is installed anywhere.",
}
_INSTALL = {
    remedies.COMPILER: "Install gcc and g++.",
    remedies.PYTHON_HEADERS: "Install this Python's headers, or put a folder that holds them on CPATH.",
    remedies.DRIVER: "Install NVIDIA's driver as the administrator, and reboot. A container gets it from `--gpus all`.",
    remedies.LIBRARIES: "Install what is missing with the system's package manager.",
    remedies.LIBSTDCXX: "Get a newer libstdc++: from conda in a conda environment, or else with a newer system.",
}


class Step(NamedTuple):
    """Something to do. Its command follows its words on a line of its own, unless they hold it already."""

    words: str
    command: str = ""
    is_in_words: bool = False


def one_line(commands: Iterable[Sequence[str]]) -> str:
    """Each runs only if the one before it has succeeded."""
    lines = [host.quote_command(list(words)) for words in commands]
    if sys.platform == "win32":  # Windows PowerShell has no &&
        return "; if ($?) { ".join(lines) + " }" * (len(lines) - 1)
    return " && ".join(lines)


def _fetch(fetch: remedies.Fetch) -> Step:
    words = ["cujitfix", "fix"]
    words += ["--add", ",".join(fetch.add)] if fetch.add else []
    words += ["--cuda", fetch.cuda] if fetch.cuda else []
    words += ["--headers"] if fetch.headers else []
    # Whoever has made a shared store wants its other users to get this too.
    words += ["--shared"] if os.access(store.store_root(shared=True) or "", os.W_OK) else []
    command = " ".join(words)
    if fetch.is_second_try:
        return Step(f"If it still fails, run `{command}`.", command, is_in_words=True)
    if fetch.what:
        effect = f"It puts {fetch.what} in cujitfix's own store, and changes none of your packages."
    else:
        effect = "It fetches what is lacking, and changes none of your packages."
    return Step(f"Run `{command}`. {effect}", command, is_in_words=True)


def _forward_driver(trial: remedies.TryForwardDriver) -> Step:
    if trial.path:
        effect = f"it tries the forward-compatibility driver {trial.path}"
    else:
        effect = "it fetches conda-forge's forward-compatibility driver, which suits this GPU"
    return Step(f"Run `cujitfix fix` first: {effect}. Otherwise:", "cujitfix fix", is_in_words=True)


def variable_line(name: str, value: str | None) -> str:
    """In the user's shell. None unsets it."""
    shell = "powershell" if sys.platform == "win32" else os.path.basename(os.environ.get("SHELL", ""))
    shell = "powershell" if shell == "pwsh" else shell
    if value is None:
        unset = {"powershell": "Remove-Item Env:", "fish": "set -e ", "csh": "unsetenv ", "tcsh": "unsetenv "}
        return unset.get(shell, "unset ") + name
    if shell == "powershell":
        return f"$env:{name} = '{value.replace(chr(39), chr(39) * 2)}'"
    form = {"fish": "set -gx {} {}", "csh": "setenv {} {}", "tcsh": "setenv {} {}"}.get(shell, "export {}={}")
    return form.format(name, host.quote_command([value]))


def step_for(remedy: Remedy) -> Step:
    match remedy:
        case remedies.Fetch():
            return _fetch(remedy)
        case remedies.TryForwardDriver():
            return _forward_driver(remedy)
        case remedies.ChangePackages():
            return Step(f"{remedy.purpose}:", one_line(projects.lasting_commands(remedy)))
        case remedies.Rebuild():
            command = ["cujitfix", "build", "--", *installers.command_to_rebuild(remedy)]
            if remedy.source:  # setuptools would reuse what is there
                return Step("Delete any `build` folder in its source, and rebuild it:", one_line([command]))
            return Step("Install a wheel that was built for it, or else rebuild it:", one_line([command]))
        case remedies.InstallSystemPackage(on_host=True):
            return Step("On the host, as root, install NVIDIA's driver, and reboot.")
        case remedies.InstallSystemPackage():
            return Step(_INSTALL[remedy.what], one_line(system_packages.commands_to_install(remedy)))
        case remedies.AsRoot():
            where = "On the host, as root" if remedy.on_host else "As root"
            return Step(f"{where}, {remedy.words}:", one_line(system_packages.commands_as_root(remedy)))
        case remedies.SetVariable():
            return Step(f"Set {remedy.name}.", variable_line(remedy.name, remedy.value))
        case remedies.UnsetVariable():
            why = f": {remedy.why}" if remedy.why else ""
            return Step(f"Correct or unset {remedy.name}{why}.", variable_line(remedy.name, None))
        case remedies.Activate():
            return Step(_ACTIVATE[remedy.prospect])
        case remedies.UseBuild():
            return Step(f"To install a package, put `cujitfix build --` before the command: that {remedy.effect}.")
        case remedies.Examine():
            return Step(f"`cujitfix doctor` {remedy.result}.")
        case remedies.ByHand():
            return Step(remedy.words, remedy.command)


def paragraphs_of(finding: Finding) -> list[Step]:
    """Its steps, with the words that stand between two lines of commands joined."""
    paragraphs: list[Step] = []
    for words, command, is_in_words in map(step_for, finding.all_remedies):
        if paragraphs and not paragraphs[-1].command and " " in words:
            words = f"{paragraphs.pop().words} {words}"
        if words:
            paragraphs.append(Step(words, "" if is_in_words else command))
    return paragraphs


def command_of(finding: Finding) -> str:
    """The first that its remedies have."""
    return next((step.command for step in map(step_for, finding.remedies) if step.command), "")


def _text(paragraph: Step) -> str:
    if not paragraph.command:
        return paragraph.words
    return paragraph.words + ("\n" if " " in paragraph.words else " ") + paragraph.command


def worded(finding: Finding) -> Finding:
    """With the `fix` that its remedies come to."""
    return finding._replace(fix="\n".join(map(_text, paragraphs_of(finding)))) if finding.remedies else finding


def with_command(finding: Finding) -> Finding:
    """The doctor's findings also state their first command as a fact."""
    return finding.with_facts(command=command) if (command := command_of(finding)) else finding
