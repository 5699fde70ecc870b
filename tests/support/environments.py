"""Makes up an environment and a program from a seed, and lays the environment out with real libraries."""

import compileall
import json
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support import downloads
from support.carriers import HASHED, PLAIN, WHEELS, install_carrier

USERS = Path(__file__).with_name("users.py")
RELEASES_12 = ["12.4", "12.8", "12.9"]
WAYS = ["LD_LIBRARY_PATH", "LD_LIBRARY_PATH", "cache", "cache", "CUDA_HOME", "CUDA_PATH", "default"]
CUPY = {13: downloads.CUPY_13, 14: downloads.CUPY_14}
MACHINES = [
    (None, 80),
    ("12.4", 80),
    ("12.8", 89),
    ("12.8", 120),
    ("12.9", 70),
    ("13.0", 70),
    ("13.0", 89),
    ("13.0", 120),
]
SONAMES = ["libnvrtc.so.12", "libnvrtc.so.12", "libnvJitLink.so.12", "libnvrtc.so.13"]


def _compile_once(requirement):
    """Each machine gets links to its files, and would otherwise compile them again."""
    package = downloads.unpacked(requirement) / "cuda"
    downloads.once(
        f"{sys.implementation.cache_tag}/compiled/{requirement}", lambda _: compileall.compile_dir(package, quiet=2)
    )


@dataclass
class Environment:
    driver: str | None = None
    arch: int = 80
    wheels: list = field(default_factory=list)  # of (kind, release)
    on_pythonpath: bool = False  # the wheels, and the packages that are linked to them
    toolkits: dict = field(default_factory=dict)  # release: the ways in which it can be found
    carriers: dict = field(default_factory=dict)  # name: the arguments of install_carrier
    cupy: int | None = None
    bindings: str | None = None
    cusparse: bool = False

    @property
    def packages(self):
        present = {"cupy": self.cupy, "cuda-bindings": self.bindings, "cusparse": self.cusparse}
        return [*self.carriers, *(name for name in present if present[name])]

    def count_of_libraries(self, name):
        """How many of NVRTC and nvJitLink a package uses."""
        if name in self.carriers:
            return len(self.carriers[name][1])
        return 2 if name == "cuda-bindings" else 1

    def lay_out(self, machine):
        _compile_once("cuda-pathfinder")
        self.machine, site = machine, machine.folder / "wheels" if self.on_pythonpath else machine.site
        machine.install(*(getattr(downloads, kind)(release) for kind, release in self.wheels), into=site)
        machine.install(*CUPY.get(self.cupy, ()), *[f"cuda-bindings=={self.bindings}"] * bool(self.bindings))
        site.mkdir(exist_ok=True)
        if self.on_pythonpath:
            machine.variables["PYTHONPATH"] = site
        if self.cusparse:
            machine.install(downloads.CUSPARSE, into=site)
            machine.variables["CUSPARSE"] = site / "nvidia/cusparse/lib/libcusparse.so.12"
        for name, arguments in self.carriers.items():
            install_carrier(site, name, *arguments)
        cached = []
        for release, ways in self.toolkits.items():
            is_default = "default" in ways and not (machine.sysroot / "usr/local/cuda").exists()
            root = machine.toolkit(*downloads.pair(release), at=f"usr/local/cuda{'' if is_default else '-' + release}")
            machine.variables |= {name: root for name in ("CUDA_HOME", "CUDA_PATH") if name in ways}
            if "LD_LIBRARY_PATH" in ways:
                machine.on_loader_path(root / "lib64")
            if "cache" in ways:
                cached.append(root / "lib64")
        if cached:
            machine.loader_cache(*cached)
        if self.driver:
            machine.driver(self.driver, self.arch, init_status=100)  # or NVIDIA's compilers would go on to use it
        return self

    def run(self, *steps, under=()):
        """What each step got. One that did not finish has an error."""
        command = [self.machine.python, "-c", USERS.read_text(), self.arch, (self.driver or "99")[:2], *steps]
        done = self.machine.execute(*under, *command)
        results = dict(json.loads(line[2:]) for line in done.stdout.splitlines() if line.startswith("=>"))
        return {step: results.get(step, {"error": done.stderr[-300:]}) for step in steps if step != "import:cujitfix"}


def _carrier(pick, name, wheels):
    release = pick.choice([*RELEASES_12, "12.4", "12.8", "13.0"])
    kinds = ("nvrtc",) if name == "torch" else pick.choice([("nvrtc",), ("nvjitlink",), ("nvrtc", "nvjitlink")])
    copies = pick.choice([PLAIN, PLAIN, HASHED])
    installed = [release for _, release in wheels if all((kind, release) in wheels for kind in kinds)]
    if installed and pick.random() < (0.6 if name == "torch" else 0.25):
        release, copies = pick.choice(installed), WHEELS
    return release, kinds, copies, pick.choice(["RPATH", "RUNPATH"])


def generate(seed):
    """An environment, and the steps of a program."""
    pick = random.Random(seed)

    def chance(probability):
        return pick.random() < probability

    made = Environment(*pick.choice(MACHINES), on_pythonpath=chance(0.25), cusparse=chance(0.25))
    if chance(0.8):
        release = pick.choice(RELEASES_12)
        made.wheels += [("nvrtc", release)] * chance(0.9)
        made.wheels += [("nvjitlink", release if chance(0.7) else pick.choice(RELEASES_12))] * chance(0.8)
    if chance(0.3):
        made.wheels += [("nvrtc", "13.0"), *[("nvjitlink", "13.0")] * chance(0.8)]
    for release in pick.sample([*RELEASES_12, "13.0"], pick.choice([0, 1, 1, 2])):
        made.toolkits[release] = sorted(set(pick.sample(WAYS, pick.randint(1, 3))))
    made.carriers = {name: _carrier(pick, name, made.wheels) for name in ("torch", "mypkg") if chance(0.45)}
    made.cupy = pick.choice([None, None, 13, 13, 14])
    made.bindings = pick.choice([None, None, None, "12.9.6", "12.9.8", "13.2.0"])
    users = [*made.packages, *[pick.choice(SONAMES)] * (chance(0.5) or not made.packages)]
    users = pick.sample(users, pick.randint((len(users) + 1) // 2, len(users)))
    imported = [name for name in users if name in made.packages and name != "cusparse"]
    imports = pick.sample(imported, len(imported)) if chance(0.5) else []
    return made, [*(f"import:{name}" for name in imports), *(f"use:{name}" for name in users)]
