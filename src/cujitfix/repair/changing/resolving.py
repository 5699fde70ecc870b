"""Has the user's installer, with their settings, work out a change and unpack it beside the environment."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from typing import NamedTuple

from cujitfix.errors import CujitError
from cujitfix.remedies import ChangePackages
from cujitfix.repair import installers
from cujitfix.repair.fetch import fetch_failure, for_wheel_installer, run_installer
from cujitfix.store.writing import failure
from cujitfix.system import distributions
from cujitfix.system.distributions import Requirement, normal_name
from cujitfix.system.redaction import safe_to_paste

_SIZE_SECONDS = 10


class Wheel(NamedTuple):
    name: str
    version: str
    size: int | None  # in bytes, if its index tells


class Resolved(NamedTuple):
    change: ChangePackages
    wheels: tuple[Wheel, ...]

    @property
    def leaving(self) -> list[str]:
        """The installed distributions that go, and are not replaced."""
        coming, installed = [wheel.name for wheel in self.wheels], distributions.installed()
        staying = [Requirement.parse(text).name for text in self.change.install]
        named = (*self.change.remove, *self.change.leftovers)
        return [name for name in named if name in installed and name not in (*coming, *staying)]


def _size_at(url: str) -> int | None:
    with (
        contextlib.suppress(Exception),
        urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=_SIZE_SECONDS) as reply,
    ):
        return int(reply.headers["Content-Length"])
    return None


def _constraints(change: ChangePackages) -> Iterator[str]:
    """What the packages that stay require, and now have."""
    from packaging.requirements import InvalidRequirement
    from packaging.requirements import Requirement as Checked

    installed = distributions.installed()
    replaced = {Requirement.parse(text).name for text in (*change.install, *change.reinstall)}
    replaced |= {*change.remove, *change.leftovers}
    for found in installed.values():
        if found.name in replaced or found.name.startswith(("nvidia-", "cuda-")):
            continue
        for each in found.requirements():
            with contextlib.suppress(InvalidRequirement):
                line = f"{each.name}{each.specifier}"
                checked = Checked(f"{line}; {each.marker}" if each.marker else line)
                applies = not each.is_for_an_extra and (not checked.marker or checked.marker.evaluate())
                present = installed.get(each.name)
                if applies and present and checked.specifier and checked.specifier.contains(present.version, True):
                    yield line


class Resolver:
    def __init__(self, change: ChangePackages, scratch: str, wheels: str | None) -> None:
        self._change, self._scratch, self._wheels = change, scratch, wheels
        owner = distributions.installed().get(change.owner)
        self.uv = installers.UV.program() if installers.for_wheels(owner) is installers.UV else None
        self._environment = for_wheel_installer(scratch)
        # A user's constraints are for their own installs, and this is one.
        del self._environment["PIP_CONSTRAINT"]
        self._environment |= {name: value for name, value in os.environ.items() if name.endswith("_CONSTRAINT")}

    def _command(self, verb: str = "install") -> list[str]:
        if self.uv:
            return [self.uv, "pip", verb, "--python", sys.executable, "--only-binary", ":all:"]
        if not (start := installers.PIP.program()):
            raise failure(
                "fetch-failed", "Neither pip nor uv was found.", "Install pip (python -m ensurepip), or put uv on PATH."
            )
        target = [] if start[0] == sys.executable else ["--python", sys.executable]
        return [*start, *target, verb, "--only-binary", ":all:", "--no-input", "--disable-pip-version-check"]

    def _source(self, change: ChangePackages) -> list[str]:
        if self._wheels:
            return ["--no-index", "--find-links", os.path.abspath(self._wheels)]
        return (installers.UV if self.uv else installers.PIP).index_of(change)

    def _ask(self, *words: str, text: str = "") -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            words, env=self._environment, input=text, capture_output=True, encoding="utf-8", errors="replace"
        )

    def _wheels_for(self, change: ChangePackages, options: list[str]) -> list[Wheel] | str:
        """Or the installer's refusal."""
        words = [*self._command(), "--dry-run", *self._source(change), *options]
        if not self.uv:
            report = os.path.join(self._scratch, "report.json")
            if (done := self._ask(*words, "--report", report)).returncode:
                return done.stdout + done.stderr
            with open(report, "rb") as file:
                return [
                    Wheel(
                        normal_name(each["metadata"]["name"]),
                        each["metadata"]["version"],
                        _size_at(each["download_info"]["url"]),
                    )
                    for each in json.load(file)["install"]
                ]
        if (done := self._ask(*words, "--color", "never")).returncode:
            return done.stderr
        pins = re.findall(r"(?m)^ [+~] ([\w.-]+)==(\S+)", done.stderr)
        listing = [*self._command("compile"), "--no-deps", "--format", "pylock.toml", *self._source(change), "-"]
        lock = self._ask(*listing, text="\n".join(map("==".join, pins))).stdout if pins else ""
        urls = dict(
            re.findall(r'(?s)\nname = "([^"]+)"\n(?:(?!\nname = ).)*?wheels = \[\s*\{[^}]*?url = "([^"]+)"', lock)
        )
        return [Wheel(name, version, _size_at(urls[name]) if name in urls else None) for name, version in pins]

    def _upgrading(self, text: str) -> list[str]:
        return ["--upgrade-package", Requirement.parse(text).name] if self.uv else ["--upgrade"]

    def _try(self, change: ChangePackages) -> Resolved | str:
        constraints = os.path.join(self._scratch, "constraints.txt")
        with open(constraints, "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in _constraints(change))
        by_force = [installers.UV.by_force if self.uv else installers.PIP.by_force, "--no-deps"]
        again = [text for text in change.install if Requirement.parse(text).name in change.remove]
        # With an index of its own, the installed build must not be taken to meet a requirement that has no version.
        upgrades = [word for text in change.install for word in self._upgrading(text)] if change.index_url else []
        requests = [["-c", constraints, *upgrades, *change.install]] if change.install else []
        requests += [[*by_force, "-c", constraints, *texts] for texts in (again, change.reinstall) if texts]
        wheels: dict[str, Wheel] = {}
        for request in requests:
            if isinstance(answer := self._wheels_for(change, request), str):
                return answer
            wheels = {wheel.name: wheel for wheel in answer} | wheels
        if not wheels or not self._is_from_its_index(change, wheels):
            return "It finds no other build."
        return Resolved(change, tuple(wheels.values()))

    def _is_from_its_index(self, change: ChangePackages, wheels: dict[str, Wheel]) -> bool:
        """An installer goes on to the user's other indexes, whose builds may be for any CUDA."""
        if not any("+" in text for option in self._change.options for text in option.install):
            return True  # these builds have no local version to tell by
        wheel = wheels.get(Requirement.parse(change.install[0]).name)
        return bool(wheel and wheel.version.endswith(f"+{change.index_url.rpartition('/')[2]}"))

    def resolve(self) -> Resolved:
        """The first of its options that the index has. Raises CujitError."""
        refusals = []
        for option in self._change.options or (self._change,):
            if isinstance(answer := self._try(option), Resolved):
                return answer
            refusals.append(answer)
        print(safe_to_paste("\n".join(refusals[0].strip().splitlines()[-12:])), file=sys.stderr, flush=True)
        raise self._failure(self._change, 1, " ".join(refusals[0].lower().split()))

    def _failure(self, change: ChangePackages, status: int, said: str) -> CujitError:
        return fetch_failure(" ".join((*change.install, *change.reinstall)), status, said, self._wheels)

    def unpack(self, resolved: Resolved) -> str:
        """Gives the folder that stands for site-packages. Scripts lie beside it, as in the environment."""
        prefix = os.path.join(self._scratch, "prefix")
        if sys.platform == "linux":  # Fedora's and SUSE's Pythons would put binary wheels apart from the rest
            os.makedirs(os.path.join(prefix, "lib"))
            os.symlink("lib", os.path.join(prefix, "lib64"))
        pins = [f"{wheel.name}=={wheel.version}" for wheel in resolved.wheels]
        options = (
            []
            if self.uv
            else ["--ignore-installed", "--no-compile", "--no-user", "--no-warn-script-location", "--no-warn-conflicts"]
        )
        command = [*self._command(), "--prefix", prefix, "--no-deps", *options, *self._source(resolved.change), *pins]
        status, said = run_installer(command, self._environment)
        sites = [folder for folder, names, _ in os.walk(prefix) if any(name.endswith(".dist-info") for name in names)]
        staged = {found.name for site in sites[:1] for found in distributions.scan({site: os.listdir(site)})}
        if status or not staged.issuperset(wheel.name for wheel in resolved.wheels):
            shutil.rmtree(prefix, ignore_errors=True)
            raise self._failure(resolved.change, status, said)
        return sites[0]
