"""In generated environments of real libraries, what works bare works with cujitfix, and doctor says what happens.

A user works if it builds code for the GPU with libraries that the driver supports. CUJITFIX_TEST_SEEDS=100-400 tries
other environments than the usual few.
"""

import json
import os

import pytest

from support.carriers import HASHED, WHEELS
from support.environments import generate

SEEDS = [2, 10, 17, 37, 40, 44, 87, 123, 134, 165, 197, 292, 322, 477, 479]
if wanted := os.environ.get("CUJITFIX_TEST_SEEDS"):
    SEEDS = range(*map(int, wanted.split("-")))
FIRST = "import:cujitfix"
NOT_FOUND = ("cannot open shared object file", "DynamicLibNotFoundError")
CUSPARSE_NEEDS = "12.8"


def working_part(environment, steps):
    """What the steps get bare, once those that fail have been left out."""
    while steps:
        got = environment.run(*steps)
        steps = [step for step in steps if "error" not in got[step]]
        if len(steps) == len(got):
            return got
    return {}


def alone(environment, name, *before):
    return environment.run(*before, f"use:{name}")[f"use:{name}"]


def needs_cure(environment, name, kind):
    """By itself it fails, or it is CuPy 14 for CUDA 12 and gets another major, whose headers it lacks."""
    got = alone(environment, name)
    return "error" in got or (name == "cupy" and environment.cupy == 14 and got.get(kind, "12")[:2] != "12")


def is_deliberate(environment, steps, name, kind, bare, now):
    """The only changes of version that are allowed. docs/development/choosing.md has them. None excuses a failure."""
    same_major = bare[:2] == now[:2]
    if kind == "nvjitlink" and environment.cusparse and same_major and bare < CUSPARSE_NEEDS <= now:
        return True  # the installed cuSPARSE cannot be loaded beside the older linker
    linkers = [
        release for release, kinds, copies, _ in environment.carriers.values() if kind in kinds and copies != HASHED
    ]
    if kind == "nvjitlink" and environment.bindings and same_major and min(linkers, default=bare) < bare < now:
        return True  # a package's older linker would break cuda-bindings if it came first
    if not same_major and (name == "cuda-bindings" or (name == "cupy" and environment.cupy == 14)):
        if environment.cupy == 14:
            return now[:2] == "12"  # cuda-pathfinder must give it the major that it was built for
        return alone(environment, name).get(kind, "")[:2] != bare[:2]  # it had inherited an earlier user's major
    # A package that cujitfix cures has been imported, and a process can hold only one copy of its soname.
    imported = {step.partition(":")[2] for step in steps} & set(environment.packages)
    return same_major and any(
        needs_cure(environment, other, kind) and alone(environment, other, FIRST).get(kind) == now for other in imported
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_what_works_bare_works_with_the_same_versions(machine, seed):
    environment, steps = generate(seed)
    bare = working_part(environment.lay_out(machine), steps)
    steps = list(bare)
    late = seed % (len(steps) + 1)
    runs = {"import": environment.run(FIRST, *steps)} if steps else {}
    if late:
        runs["late import"] = environment.run(*steps[:late], FIRST, *steps[late:])
    if steps:
        runs["run"] = environment.run(*steps, under=(machine.python, "-m", "cujitfix", "run", "--"))
        assert machine.cli("hook", "install").returncode == 0
        runs["hook"] = environment.run(*steps)
        next(machine.site.glob("*cujitfix-hook.pth")).unlink()  # what follows looks at bare runs again
    for how, got in runs.items():
        about = f"{how}: {environment}\nbare: {bare}\nnow:  {got}"
        assert not any("error" in result for result in got.values()), about
        changes = [
            (step.partition(":")[2], kind, release, got[step][kind])
            for step in steps
            for kind, release in bare[step].items()
            if release != got[step][kind]
        ]
        assert all(is_deliberate(environment, steps, *change) for change in changes), about


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_package_gets_what_doctor_says(machine, seed):
    environment = generate(seed)[0].lay_out(machine)
    report = json.loads(machine.cli("doctor", "--quick", "--json").stdout)
    for name in environment.packages:
        entries = [consumer for consumer in report["consumers"] if name in consumer["name"]]
        if name != "torch" and WHEELS in environment.carriers.get(name, ()):
            assert not any(any(each["bare"].values()) for each in entries)  # it has no row, and no copy of its own
            continue
        (entry,) = entries
        if HASHED in environment.carriers.get(name, ()):
            assert not any(entry["bare"].values()) and not any(entry["cujitfix"].values())  # it claims nothing
            continue
        for side, before in (("bare", ()), ("cujitfix", (FIRST,))):
            got = alone(environment, name, *before)
            said = {kind: copy and copy["version"][:4] for kind, copy in entry[side].items()}
            about = f"{name}, {side}: {environment}\nsaid: {said}\ngot:  {got}"
            # Where doctor names no copy, the package has none that works.
            assert all(said[kind] == got[kind] if said[kind] else "error" in got for kind in said if kind in got), about
            if any(words in got.get("error", "") for words in NOT_FOUND):
                assert sum(map(bool, said.values())) < environment.count_of_libraries(name), about
