"""The two promises: programs written against a release keep working, and what a release stored opens whole.

released/README.md says how the files were made, and what has to be translated for this machine.
"""

import binascii
import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import cujitfix
from cujitfix.doctor.as_json import of_finding
from support import downloads, released
from support.downloads import CUPY_13, HEADERS_13_0, nvrtc
from support.machine import ROOT, Machine, merge

RELEASED = ROOT / "tests/released"


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    """The folder of what it wrote."""
    return RELEASED / request.param


@pytest.fixture
def surface(release):
    return json.loads((release / "surface.json").read_text())


def record_name(environment):
    return f"{binascii.crc32(environment.encode()):08x}"


def lay_out_store(recorded, store):
    shutil.copytree(recorded, store)
    for folder in (store / "v1/packages").iterdir():
        merge(downloads.unpacked(released.WHEELS[folder.name.rsplit("-", 2)[0]]), folder)  # keeps what is there
        sizes = json.loads((folder / "contents.json").read_text())
        assert sizes == {name: (folder / name).stat().st_size for name in sizes}


@pytest.fixture
def with_old_store(machine, release):
    lay_out_store(release / "store", store := machine.home / released.STORE)
    for path in list((store / "v1/environments").iterdir()):
        assert path.stem == record_name(f"{released.WRITTEN_IN}/env (x86_64)")
        path.write_text(path.read_text().replace(str(released.WRITTEN_IN), str(machine.folder)))
        path.rename(path.with_stem(record_name(f"{machine.prefix} (x86_64)")))
    return machine.driver("13.0", 89)


def test_a_stores_libraries_are_used_listed_and_cleared(with_old_store):
    machine = with_old_store
    assert machine.pinned() == ["13.0", "13.0"]
    listing = machine.cli("fix", "--list").stdout
    assert "nvidia-nvjitlink-13.0.88" in listing and "No usable NVRTC was found." in listing
    assert machine.cli("fix", "--clear").returncode == 0
    assert not list((machine.home / released.STORE).rglob("libnv*"))
    assert machine.refusal()[0] == "library-not-found"


def test_a_store_remembers_that_a_compile_missed_headers(with_old_store):
    def planned():
        plan = with_old_store.cli("fix", "--dry-run").stdout
        return [wheel.partition("=")[0] in plan for wheel in HEADERS_13_0]

    assert planned() == [True] * 3
    next((with_old_store.home / released.STORE).rglob("*.headers")).unlink()
    assert planned() == [False] * 3


def test_a_stores_packages_serve_another_environment_without_a_download(with_old_store, wheelhouse):
    other = Machine(with_old_store.folder / "other").install("pip").driver("13.0", 89)
    other.variables["HOME"] = with_old_store.home
    assert other.refusal()[0] == "library-not-found"
    done = other.cli("fix", "--yes", "--wheels", wheelhouse())
    assert done.returncode == 0, done.stdout + done.stderr
    assert other.pinned() == ["13.0", "13.0"]


def translate_entry(path, machine):
    """The key and the file that the release would have written on this machine, with a log that no compiler writes."""

    def with_stamp(match):
        library = machine.find(os.path.basename(match[1].decode()))
        status = library.stat()
        return ascii((str(library), (status.st_ino, status.st_size, status.st_mtime_ns)))[1:-1].encode()

    def moved(data):
        return data.replace(bytes(released.WRITTEN_IN), bytes(machine.folder))

    hashed, stored, magic = path.with_suffix(".hashed").read_bytes(), path.read_bytes(), b"cujitfix cache 1\n"
    body = stored[len(magic) + 32 :]
    assert path.name == hashlib.sha256(hashed).hexdigest() and stored == magic + hashlib.sha256(body).digest() + body
    key = hashlib.sha256(moved(re.sub(rb"'([^']*)', \(\d+, \d+, \d+\)", with_stamp, hashed))).hexdigest()
    header, _, data = body.partition(b"\n")
    header = moved(header).replace(path.name.encode(), key.encode()).replace(b'"log": ""', b'"log": "from then"')
    body = header + b"\n" + data
    return key, magic + hashlib.sha256(body).digest() + body


def test_cache_entries_miss_and_can_be_cleared(machine, release):
    released.healthy(machine)
    cache = machine.home / released.CACHE
    cache.mkdir(parents=True)
    shutil.copy(release / "cache/ledger", cache)
    for hashed in release.glob("cache/*.hashed"):
        key, entry = translate_entry(hashed.with_suffix(""), machine)
        (cache / key).write_bytes(entry)
    fresh = machine.value(released.BUILDS, CUJITFIX_CACHE_MB=0)
    assert [log for log, _, _ in fresh] == [""] * 4 and fresh[2][1] == {"scale<float>": "_Z5scaleIfEvPT_"}
    assert machine.value(released.BUILDS) == fresh  # they may have been compiled with the wrong header
    assert machine.cli("fix", "--clear", "all").returncode == 0 and not cache.exists()


def test_a_hook_file_cures_and_can_be_removed(machine, release):
    machine.install(*CUPY_13, nvrtc("12.8"))
    script = "from cupy.cuda import compiler; show(compiler._get_nvrtc_version())"
    assert "libnvrtc.so.12" in machine.run(script).stderr
    shutil.copy(release / "zz-cujitfix-hook.pth", machine.site)
    assert machine.value(script) == [12, 8] and "is installed" in machine.cli("hook", "status").stdout
    assert machine.cli("hook", "remove").returncode == 0 and machine.run(script).returncode == 1


def test_a_shared_store_serves_the_hook_and_is_cleared(machine):
    lay_out_store(RELEASED / "0.2.0/shared-store", machine.prefix / released.SHARED_STORE)
    opens = f"import ctypes; show(bool(ctypes.CDLL({released.ADDED!r})))"
    assert machine.driver("13.0", 89).pinned() == ["13.0", "13.0"] and machine.run(opens).returncode == 1
    shutil.copy(RELEASED / "0.2.0/zz-cujitfix-hook.pth", machine.site)
    assert machine.value(opens) and released.ADDED in machine.cli("fix", "--list").stdout
    assert machine.cli("fix", "--clear", "--shared").returncode == 0 and machine.run(opens).returncode == 1


def test_a_start_file_cures_and_can_be_removed(machine):
    """Its entry point is called as Python 3.15 calls it."""
    machine.install(*CUPY_13, nvrtc("12.8"))
    files = [
        shutil.copy(RELEASED / "0.2.0" / name, machine.site)
        for name in ("zz-cujitfix-hook.start", "_cujitfix_start.py")
    ]
    (entry,) = [line for line in Path(files[0]).read_text().splitlines() if not line.startswith("#")]
    script = f"import pkgutil; pkgutil.resolve_name({entry!r})(); from cupy.cuda import compiler; show(compiler._get_nvrtc_version())"
    assert machine.value(script) == [12, 8] and "is installed" in machine.cli("hook", "status").stdout
    assert machine.cli("hook", "remove").returncode == 0 and not any(map(os.path.exists, files))


def holds_all_of(new, old):
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds_all_of(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


def test_pickles_open_whole(machine, release):
    script = f"show(state(pickle.load(open({str(release / 'objects.pickle')!r}, 'rb'))))"
    then = json.loads((release / "objects.json").read_text())
    for new, old in zip(machine.value(released.STATE + script), then, strict=True):
        assert holds_all_of(new, old), (new, old)


def test_names_arguments_and_attributes_remain(machine, surface):
    now = released.healthy(machine).value(released.OBJECTS + released.SURFACE)
    assert set(surface["names"]) <= set(now["names"])
    for group in ("bases", "attributes"):
        for name, words in surface[group].items():
            assert set(words) - {"WithParts"} <= set(now[group][name]), name  # that base was never exported
    for name, old in surface["arguments"].items():
        new = now["arguments"][name]
        by_position = [argument[:2] for argument in old if argument[1] != "KEYWORD_ONLY"]
        assert [argument[:2] for argument in new[: len(by_position)]] == by_position, name
        defaults = {word: default for word, _, default in new}
        assert all(word in defaults and default in (None, defaults[word]) for word, _, default in old), name
        added = [argument for argument in new if argument[0] not in [word for word, _, _ in old]]
        assert all(default is not None or kind.startswith("VAR") for _, kind, default in added), name


def test_commands_and_flags_remain(machine, surface):
    for command, words in surface["flags"].items():
        assert set(words) <= set(released.words_in_help(machine, *command.split())), command


def test_variables_are_still_read(machine, surface):
    wrong = {name: "nonsense" for name in surface["variables"] if name not in ("CUJITFIX_HOME", "CUJITFIX_ROOT")}
    findings = machine.doctor(**wrong)["findings"]
    assert {item["facts"]["variable"] for item in findings if item["code"] == "invalid-setting"} == set(wrong)
    assert (
        str(machine.folder / "chosen") in machine.cli("fix", "--list", CUJITFIX_HOME=machine.folder / "chosen").stdout
    )
    machine.install(nvrtc("12.4"), into=machine.folder / "aside")
    assert machine.pinned(CUJITFIX_ROOT=machine.folder / "aside") == ["12.4", None]


def test_finding_codes_remain(surface):
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    manual = (ROOT / "docs/findings.md").read_text()
    assert [code for code in surface["codes"] if f'"{code}"' not in source or f"`{code}`" not in manual] == []


def keys(value, path=""):
    """Each key's path with its type. A finding's facts are listed under its code."""
    if isinstance(value, list):
        return {found for item in value for found in keys(item, f"{path}[]")}
    if not isinstance(value, dict):
        return {f"{path}: {type(value).__name__}"} if value is not None else {path}
    names = {key: f"facts of {value['code']}" if key == "facts" else f"{path}.{key}" for key in value}
    return {path}.union(*(keys(item, names[key]) for key, item in value.items()))


def assert_report_holds(new, path):
    old = json.loads(path.read_text())
    assert new["schema"] == 1 and keys(old) - keys(new) == set()
    assert [of_finding(cujitfix.Finding(**fields)) for fields in old["findings"]] == old["findings"]
    return old


def test_doctors_keys_remain(machine, release):
    new = released.without_a_linker(machine).doctor()
    old = assert_report_holds(new, release / "doctor.json")
    assert {copy["kind"] for copy in old["libraries"]} <= {copy["kind"] for copy in new["libraries"]}


def test_explains_keys_remain(machine, release):
    assert_report_holds(
        json.loads(machine.cli("explain", "--json", input=released.LOG).stdout), release / "explain.json"
    )
