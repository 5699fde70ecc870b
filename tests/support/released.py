"""Jobs that run alike under a release and under today's code. Run as a program, it records what a release writes."""

import filecmp
import json
import re
import shutil
import sys
from pathlib import Path

from support import downloads
from support.downloads import HEADERS_13_0, nvrtc, pair
from support.machine import Machine, mock_driver

WRITTEN_IN = Path("/tmp/example")
STORE, CACHE = ".local/share/cujitfix/store", ".cache/cujitfix/cache/v1"
SHARED_STORE, ADDED = "share/cujitfix/store", "libcudart.so.13"
WHEELS = dict(zip(("nvidia-cuda-nvrtc", "nvidia-nvjitlink"), pair("13.0"), strict=True))
WHEELS["nvidia-cuda-runtime"] = HEADERS_13_0[0]
LOG = """
nvrtc: error: failed to open libnvrtc-builtins.so.13.0.
OSError: libnvrtc.so.12: cannot open shared object file: No such file or directory
ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12
RuntimeError: CUDA error: no kernel image is available for execution on the device
"""
MISS_HEADERS = "import cujitfix; cujitfix.compile('#include <cuda_fp16.h>', arch=89)"

BUILDS = """
import cujitfix
open("factor.h", "w").write("#define FACTOR 2\\n")
template = '#include "factor.h"\\ntemplate <class T> __global__ void scale(T *x) { *x *= FACTOR; }'
parts = [cujitfix.compile(source, output="ltoir", arch=80) for source in (CALLER, CALLEE)]
scale = cujitfix.compile(template, arch=80, include_dirs=[os.getcwd()], name_expressions=["scale<float>"])
show([(code.log, code.lowered_names, code.data[:4].hex()) for code in (*parts, scale, cujitfix.link(parts))])
"""
# Only notes what is hashed. The key is still the release's own.
NOTE_KEYS = """
import cujitfix.compiler.cache.keys as caching
def key_of(description, blobs, real=caching.key_of):
    key = real(description, blobs)
    open(key + ".hashed", "wb").write(ascii(description).encode() + b"".join(b"\\n%d\\n" % len(b) + b for b in blobs))
    return key
caching.key_of = key_of
"""

OBJECTS = """
import cujitfix, pickle
code = cujitfix.compile('extern "C" __global__ void k() { int unused; }', output="ptx", arch=80)
objects = [
    code, code.producer, code.diagnostics[0], cujitfix.explain("cudaErrorInsufficientDriver")[0],
    failure(cujitfix.compile, "__global__ void k() { nothing(); }", arch=80),
    failure(cujitfix.link, [cujitfix.compile(CALLER, output="ltoir", arch=80)]),
    failure(cujitfix.ensure_toolchain, cuda=11),
    failure(cujitfix.compile, KERNEL, output="exe"),
    cujitfix.CujitError(cujitfix.explain("cudaErrorInsufficientDriver")), cujitfix.CujitWarning("text"),
    failure(code.load), cujitfix.diagnose(quick=True), cujitfix.ensure_toolchain().nvrtc,
]
"""
# `state` gives what an object says of itself, as plain data.
STATE = """
import cujitfix, pickle
def state(item):
    if isinstance(item, list): return [state(part) for part in item]
    kind = type(item).__name__
    if kind == "Version": return [kind, str(item), list(item), item.major, item.minor, str(item.release)]
    if kind == "Report": return [kind, item.sound, item.verdict, state(item.findings), item.packages, item.verdict in repr(item)]
    if kind == "Copy": return [kind, state(item.version), item.path, item.origin]
    if kind == "bytes": return item.decode()
    if kind not in cujitfix.__all__: return item
    assert type(item) is getattr(cujitfix, kind)
    names = "args code findings log diagnostics data kind arch lowered_names name producer summary fix facts certain severity file line message source"
    fields = {name: state(getattr(item, name)) for name in names.split() if hasattr(item, name)}
    return {"type": kind} | fields | ({"text": str(item)} if isinstance(item, Exception) else {})
"""

SURFACE = """
import inspect
def arguments(call): return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in inspect.signature(call).parameters.values()]
def members(item): return [name for name in dir(item) if not name.startswith("_")]
toolchain = cujitfix.ensure_toolchain()
calls = {name: getattr(cujitfix, name) for name in cujitfix.__all__ if name not in ("Toolchain", "CujitWarning", "Module")}
calls |= {f"Toolchain.{name}": getattr(toolchain, name) for name in "compile compile_many link locate cuda_home".split()}
calls |= {"Code.load": code.load, "Module.kernel": cujitfix.Module.kernel, "Module.unload": cujitfix.Module.unload}
samples = {type(item).__name__: item for item in objects}
samples |= {"Toolchain": toolchain, "Toolchain.nvrtc": toolchain.nvrtc, "Toolchain.nvjitlink": toolchain.nvjitlink, "Toolchain.driver": toolchain.driver}
show({
    "names": [*cujitfix.__all__, "__version__"],
    "arguments": {name: arguments(call) for name, call in calls.items()},
    "bases": {name: [base.__name__ for base in type(item).__mro__] for name, item in samples.items() if name in cujitfix.__all__},
    "attributes": {name: [m for m in members(item) if m not in dir(Exception) + dir(tuple)] for name, item in samples.items()},
})
"""
# These have other attributes too, but the manual offers only these.
DOCUMENTED = {
    "Toolchain": [
        "compile",
        "link",
        "nvrtc",
        "nvjitlink",
        "driver",
        "reasons",
        "compile_many",
        "locate",
        "include_dirs",
        "cuda_home",
    ],
    "Copy": ["version", "path", "origin"],
    "Toolchain.nvrtc": ["version", "path", "origin"],
    "Toolchain.nvjitlink": ["version", "path", "origin"],
}


def healthy(machine):
    return machine.install(*pair("13.0")).driver("13.0", 89)


def without_a_linker(machine):
    """Its report has something under every key."""
    return machine.install(nvrtc("13.0"), *HEADERS_13_0).pretend_torch("13.0", body="import absent").driver("13.0", 89)


def words_in_help(machine, *command):
    """Flags, commands and choices."""
    text = machine.cli(*command, "--help").stdout
    choices = [word for group in re.findall(r"\{(.*?)\}", text) for word in group.split(",")]
    return sorted({*re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text), *re.findall(r"(?m)^    (\w+)  ", text), *choices})


def _fetch(machine, *flags):
    for wheel in map(downloads.wheel, WHEELS.values()):
        (machine.cwd / wheel.name).symlink_to(wheel)
    assert machine.install("pip").driver("13.0", 89).cli("fix", "--yes", "--wheels", ".", *flags).returncode == 0


def _copy_store(store, out):
    originals = [downloads.unpacked(requirement) for requirement in WHEELS.values()]
    for path in store.rglob("*"):
        name = path.relative_to(store)
        twins = [folder.joinpath(*name.parts[3:]) for folder in originals]
        if path.is_file() and not any(twin.is_file() and filecmp.cmp(path, twin, False) for twin in twins):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, out / name)


def _record_store(machine, out):
    _fetch(machine)
    assert machine.run(MISS_HEADERS).returncode == 1
    _copy_store(machine.home / STORE, out / "store")


def _record_shared_store(machine, out):
    _fetch(machine, "--shared", "--add", f"nvrtc,{ADDED}")
    _copy_store(machine.prefix / SHARED_STORE, out / "shared-store")


def _record_cache(machine, out):
    healthy(machine).value(NOTE_KEYS + BUILDS)
    (out / "cache").mkdir()
    for path in [*(machine.home / CACHE).iterdir(), *machine.cwd.glob("*.hashed")]:
        shutil.copyfile(path, out / "cache" / path.name)


def _record_objects_and_surface(machine, out):
    dump = f"pickle.dump(objects, open({str(out / 'objects.pickle')!r}, 'wb')); show(state(objects))"
    (out / "objects.json").write_text(json.dumps(healthy(machine).value(OBJECTS + STATE + dump), indent=1) + "\n")
    surface = machine.value(OBJECTS + SURFACE)
    surface["attributes"] |= DOCUMENTED
    commands = [word for word in words_in_help(machine) if word[0] != "-"]
    surface["flags"] = {"": words_in_help(machine)} | {name: words_in_help(machine, name) for name in commands}
    docs = Path((machine.site / "cujitfix-source.pth").read_text()).with_name("docs")
    surface["variables"] = sorted(set(re.findall(r"CUJITFIX_[A-Z_]+", (docs / "commands.md").read_text())))
    surface["codes"] = re.findall(r"(?m)^### `(.*)`", (docs / "findings.md").read_text())
    text = re.sub(r"(?<=[\[,])\n {3,}|\n {2,}(?=\])", " ", json.dumps(surface, indent=1))
    (out / "surface.json").write_text(text + "\n")


def _record_reports_and_hook(machine, out):
    (out / "doctor.json").write_text(without_a_linker(machine).cli("doctor", "--json").stdout)
    (out / "explain.json").write_text(machine.cli("explain", "--json", input=LOG).stdout)
    machine.cli("hook", "install")
    as_on_3_15 = "import _cujitfix_command, cujitfix.cli.hook as h; h._HAS_START_FILES = True; h._install()"
    shutil.copyfile(machine.site / "zz-cujitfix-hook.pth", out / "zz-cujitfix-hook.pth")
    assert machine.run(as_on_3_15).returncode == 0
    for path in [*machine.site.glob("zz-*"), machine.site / "_cujitfix_start.py"]:
        shutil.copyfile(path, out / path.name)


if __name__ == "__main__":
    source, out = (Path(word).resolve() for word in sys.argv[1:])
    out.mkdir(exist_ok=True)
    records = _record_store, _record_shared_store, _record_cache, _record_objects_and_surface, _record_reports_and_hook
    for record in records:
        WRITTEN_IN.mkdir()
        try:
            machine = Machine(WRITTEN_IN)
            (machine.site / "cujitfix-source.pth").write_text(str(source))
            machine.on_loader_path(shutil.copytree(mock_driver(), WRITTEN_IN / "driver"))  # no real path is recorded
            record(machine, out)
        finally:
            shutil.rmtree(WRITTEN_IN)
