"""A Python environment of its own, on a machine whose fixed folders are all empty at first."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from support import downloads, namespace

ROOT = Path(__file__).parents[2]
MOCK_SOURCE = Path(__file__).with_name("mock_driver.c")
# These cannot be links: several wheels share them, or their binaries search $ORIGIN/..
REAL_FOLDERS = ("nvidia", "cuda", "gs_madrona", "jax_cuda12_plugin")

# Children get these helpers. `show` prints the one value that `Machine.value` returns.
PRELUDE = """
import json, os, sys
def show(value): print("\\n=>" + json.dumps(value, default=str), flush=True)
def mapped(): return sorted({l.split(None, 5)[5].strip() for l in open("/proc/self/maps") if "/libnv" in l and "-ml" not in l})
def failure(call, *arguments, **options):
    try: call(*arguments, **options)
    except Exception as error: return error
    raise AssertionError("it did not fail")
KERNEL = 'extern "C" __global__ void k(float *x) { x[0] = 1; }'
CALLER = 'extern __device__ float f(float); extern "C" __global__ void k(float *x) { x[0] = f(x[1]); }'
CALLEE = '__device__ float f(float x) { return 2 * x; }'
def build(on, arch=80): return on.link([on.compile(s, output="ltoir", arch=arch) for s in (CALLER, CALLEE)])
"""


def link_or_copy(source, target):
    # A new link changes a file's times, which a compile in another test would take for an edit of its header.
    if "/nvidia/" in str(source) and "/include/" in str(source):
        return shutil.copy2(source, target)
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:
        shutil.copy2(source, target)


def merge(source, target):
    shutil.copytree(source, target, copy_function=link_or_copy, dirs_exist_ok=True)


def replace(path, data):
    """Files are links into the download cache, so they are never written in place."""
    path.unlink()
    path.write_bytes(data)


def mock_driver(compiler="gcc", names=("libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1"), extra_source=""):
    source = MOCK_SOURCE.read_text() + extra_source

    def build(folder):
        for name in names:
            soname = [] if name.endswith(".dll") else [f"-Wl,-soname,{name}"]
            downloads.check(compiler, "-shared", "-fPIC", *soname, "-o", folder / name, "-xc", "-", input=source)

    return downloads.once(f"mock/{names[0]}-{hashlib.sha256(source.encode()).hexdigest()[:12]}", build)


class Machine:
    seconds = 300  # for each command

    def __init__(self, folder, python=None):
        self.folder, self.prefix = folder, folder / "env"
        self.sysroot, self.home, self.cwd = folder / "root", folder / "home", folder / "cwd"
        base = Path(python or sys.executable).resolve()
        self.python = self.prefix / "bin" / "python"
        self.site = self.prefix / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
        for path in (self.site, self.python.parent, self.sysroot, self.home, self.cwd, folder / "tmp"):
            path.mkdir(parents=True)
        self.python.symlink_to(base)
        (self.prefix / "pyvenv.cfg").write_text(f"home = {base.parent}\ninclude-system-site-packages = false\n")
        (self.site / "cujitfix-source.pth").write_text(str(ROOT / "src"))
        self.variables = {
            "PATH": str(self.python.parent),
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "MOCK_CALLS": str(folder / "driver-calls"),
        }
        self.install("packaging", "filelock", "cuda-pathfinder")

    def install(self, *requirements, into=None):
        site = into or self.site
        site.mkdir(exist_ok=True)
        for requirement in requirements:
            for entry in downloads.unpacked(requirement).iterdir():
                if entry.name in REAL_FOLDERS:
                    merge(entry, site / entry.name)
                elif not (site / entry.name).exists():
                    (site / entry.name).symlink_to(entry)
        return self

    def pretend(self, name, version, requires=(), files=None):
        """A package that is too big to download, and is never really run. cujitfix reads only these files of it."""
        metadata = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        metadata.mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        (metadata / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", *lines, ""]))
        for path, text in (files or {}).items():
            (self.site / path).parent.mkdir(parents=True, exist_ok=True)
            (self.site / path).write_text(text)
        return self

    def pretend_torch(self, cuda, requires=(), body="class Tensor: pass"):
        files = {"torch/version.py": f"cuda: 'str | None' = {cuda!r}\n", "torch/__init__.py": body}
        return self.pretend("torch", "2.11.0", requires, files)

    def toolkit(self, *requirements, at="usr/local/cuda", target=None):
        """Lay wheels out as NVIDIA's installer does: full names behind links, and stubs beside them."""
        root = self.sysroot / at
        target = root / "targets" / (target or f"{'sbsa' if os.uname().machine == 'aarch64' else 'x86_64'}-linux")
        (target / "lib" / "stubs").mkdir(parents=True)
        (root / "lib64").symlink_to(target / "lib")
        (root / "include").symlink_to(target / "include")
        for requirement in requirements:
            for folder in downloads.unpacked(requirement).glob("nvidia/*/include"):
                merge(folder, target / "include")
            for library in downloads.unpacked(requirement).glob("nvidia/*/lib/libnv*.so.*"):
                stem = library.name.partition(".so")[0] + ".so"
                full = f"{stem}.{downloads.version_of(requirement)}"
                link_or_copy(library, target / "lib" / full)
                (target / "lib" / library.name).symlink_to(full)
                (target / "lib" / stem).symlink_to(library.name)
                (target / "lib" / "stubs" / stem).write_bytes(b"")
        return root

    def on_loader_path(self, folder):
        self.variables["LD_LIBRARY_PATH"] = ":".join(filter(None, [self.variables.get("LD_LIBRARY_PATH"), str(folder)]))
        return self

    def driver(self, version, gpus="", folder=None, **behaviour):
        major, minor = version.split(".")
        self.variables |= {"MOCK_CUDA": str(int(major) * 1000 + int(minor) * 10), "MOCK_GPUS": str(gpus)}
        self.variables |= {f"MOCK_{name.upper()}": str(value) for name, value in behaviour.items()}
        return self.on_loader_path(folder or mock_driver())

    def driver_calls(self):
        path = Path(self.variables["MOCK_CALLS"])
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def find(self, name):
        return next(self.site.glob(f"nvidia/*/lib/{name}"))

    def loader_cache(self, *folders):
        (self.sysroot / "etc").mkdir(exist_ok=True)
        namespace.write_loader_cache(self.sysroot / "etc/ld.so.cache", *folders)
        return self

    def popen_options(self, before=lambda: None, **variables):
        """`before` is called in the child, before its program starts."""
        merged = {name: str(value) for name, value in (self.variables | variables).items() if value is not None}
        enter = namespace.prepare(self.sysroot)
        options = {"env": merged, "cwd": self.cwd, "text": True, "errors": "replace"}
        return options | {"preexec_fn": lambda: (enter(), before())}

    def execute(self, *command, input="", **variables):
        words = [str(word) for word in command]
        return subprocess.run(
            words, input=input, capture_output=True, timeout=self.seconds, **self.popen_options(**variables)
        )

    def run(self, script, **variables):
        return self.execute(self.python, "-c", PRELUDE + textwrap.dedent(script), **variables)

    def value(self, script, warns=False, **variables):
        done = self.run(script, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        assert ("CujitWarning" in done.stderr) == warns, done.stderr
        return json.loads(done.stdout.rpartition("=>")[2].partition("\n")[0])

    def cli(self, *arguments, **options):
        return self.execute(self.python, "-m", "cujitfix", *arguments, **options)

    def doctor(self, **variables):
        done = self.cli("doctor", "--json", **variables)
        report = json.loads(done.stdout)
        assert done.returncode == (not report["sound"]), done.stderr
        return report

    def pinned(self, **variables):
        """The releases of the NVRTC and the nvJitLink that importing pins, once they have compiled and linked."""
        return self.value(
            """
            import cujitfix
            tc = cujitfix.ensure_toolchain()
            assert tc is cujitfix.compiler.api.default_toolchain()
            assert (build(cujitfix) if tc.nvjitlink else cujitfix.compile(KERNEL, arch=80)).data[:4] == b"\\x7fELF"
            show([copy and str(copy.version.release) for copy in (tc.nvrtc, tc.nvjitlink)])
            """,
            **variables,
        )

    def refusal(self, call="cujitfix.ensure_toolchain()", warns=False, **variables):
        """The code and the text of the error that a call raises."""
        script = f"import cujitfix; error = failure(lambda: {call}); show([error.code, str(error)])"
        return self.value(script, warns, **variables)


def codes(report, severity="error"):
    return sorted({finding["code"] for finding in report["findings"] if finding["severity"] == severity})
