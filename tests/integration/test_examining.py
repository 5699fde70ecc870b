"""Any GPU package is judged from its binaries, with or without a row."""

import json
import random
import shutil

import pytest

from support import downloads
from support import small_builds as small
from support.machine import codes
from support.parts import RUNTIME_12_9, WAYS, findings_of, library, under
from support.small_builds import Package, extension, torch


def quick(machine, **variables):
    return json.loads(machine.cli("doctor", "--quick", "--json", **variables).stdout)


def alarms(report):
    found = [each for each in report["findings"] if each["severity"] != "note"]
    return sorted((each["code"], each["facts"].get("consumer")) for each in found)


def works(machine, name):
    return machine.run(f"import {name}; {name}.work()").returncode == 0


def healthy(name, generator):
    """With binaries that never load, as real packages have."""
    absent = small.library("libavcodec.so.99", ["decode"])
    spares = {
        f"{name}/libcodec9.so": small.library("libcodec9.so", links=[absent, small.library("libc10.so", ["x"])]),
        f"{name}/libaddon_torch24.so": small.library(
            "libaddon_torch24.so", (), ["_ZN2at3oldEv"], [small.library("libc10.so", ["x"])]
        ),
        f"{name}/libaddon_torch25.so": small.library(
            "libaddon_torch25.so", (), ["_ZN2at3newEv"], [small.library("libc10.so", ["x"])]
        ),
    }
    groups = [list(spares)[:1], list(spares)[1:]]
    chosen = [path for group in generator.sample(groups, generator.randint(0, 2)) for path in group]
    return {"as_module": generator.random() < 0.5, "more": {path: spares[path] for path in chosen}}


BREAKS = {
    "another PyTorch": ("wrong-build", lambda: {"for_torch": "2.8.0"}),
    "the other ABI": ("wrong-build", lambda: {"new_abi": False}),
    "a system library": ("system-library", lambda: {"links": [small.library("libnuma.so.7")], "more": {}}),
    "a newer glibc": (
        "system-too-old",
        lambda: {"links": [small.versioned("libm.so.6", "GLIBC_2.99")], "wants": ["newest"], "more": {}},
    ),
    "a newer libstdc++": (
        "system-too-old",
        lambda: {"links": [small.versioned("libstdc++.so.6", "GLIBCXX_3.4.99")], "wants": ["newest"], "more": {}},
    ),
    "a library of NVIDIA's": ("library-not-found", lambda: {"links": [small.library("libnppicc.so.12")]}),
    "overwritten": ("duplicate-packages", dict),
}


@pytest.mark.parametrize("seed", range(14))
def test_one_fault_among_healthy_packages_is_named_and_no_other(machine, seed):
    generator = random.Random(seed)
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    names = [f"{generator.choice(['fast', 'deep', 'neo'])}_{number}" for number in range(generator.randint(2, 5))]
    shapes = {name: {"for_torch": "2.9.1", "requires": ["torch"], **healthy(name, generator)} for name in names}
    for name, shape in shapes.items():
        extension(name, "1.0", **shape).install(machine)
    assert alarms(quick(machine)) == []

    kind, victim = list(BREAKS)[seed % len(BREAKS)], generator.choice(names)
    assert works(machine, victim)
    code, change = BREAKS[kind]
    broken = extension(victim, "1.0", **shapes[victim] | change()).install(machine)
    if kind == "overwritten":
        binary = next(path for path in broken.files if path.endswith(".so"))
        Package("rival", "2", {binary: small.library("for_cpu.so", wants=["nothing"])}).install(machine)
    assert not works(machine, victim)
    report = machine.doctor()
    victim = victim.replace("_", "-")
    assert alarms(report) == [(code, victim)], kind
    assert (
        victim in report["verdict"] and not report["verdict"].startswith("Sound") and report["verdict"].count(". ") == 0
    )
    assert [each["name"] for each in report["packages"] if each["outcome"] == "fails"] == [victim]


@pytest.mark.parametrize(
    ("built", "summary", "command"),
    [
        ({"name": "torchvision", "version": "0.25.0", "for_torch": "2.10.0", "requires": ["torch==2.10.0"]},
         "built for PyTorch 2.10.0, and this is 2.9.1", "--reinstall --no-deps torchvision==0.24.1"),
        ({"name": "torchaudio", "version": "2.9.1", "for_torch": "2.9.1", "tag": "cu130"},
         "built for CUDA 13, and PyTorch 2.9.1 for CUDA 12", "--reinstall --no-deps torchaudio==2.9.1"),
        ({"name": "serve", "version": "3.0", "for_torch": "2.8.0", "requires": ["torch==2.8.0"]},
         "built for PyTorch 2.8.0", "install serve torch==2.9.1"),
        ({"name": "attn", "version": "2.8+cu12torch2.8", "for_torch": "2.8.0"},
         "built for PyTorch 2.8,", "cujitfix build -- uv pip install --reinstall --no-deps attn==2.8 --no-build-isolation"),
        ({"name": "attn", "version": "2.8", "for_torch": "2.9.1", "new_abi": False}, "the other C++ ABI", "cujitfix build"),
    ],
)  # fmt: skip
def test_a_misfit_gets_the_version_that_fits_or_else_the_rebuild(machine, built, summary, command):
    torch("2.9.1", "cu128", on_pypi=True).install(machine.driver("12.8", 89))
    extension(**built, links=[small.library("libcudart.so.13")]).install(machine)
    report = quick(machine)
    assert summary in report["verdict"] and command in report["next"][0]["command"]
    assert codes(report) == ["wrong-build"] and report["repair"] == []  # CUDA 13's runtime would not help


def test_fix_fetches_nothing_for_a_misfit_and_names_the_option(machine):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89).install("pip"))
    extension("torchvision", "0.25.0", "2.10.0").install(machine)
    done = machine.cli("fix", "--yes")
    assert done.returncode == 1 and "--change-packages" in done.stdout and "Fetching" not in done.stdout


CPU_BUILDS = {
    "torch": lambda: torch("2.9.1", "cpu"),
    "jax": lambda: Package("jaxlib", "0.7.0", {"jaxlib/__init__.py": ""}),
    "tensorflow-cpu": lambda: Package(
        "tensorflow-cpu", "2.20.0", {"tensorflow/python/platform/build_info.py": "[('is_cuda_build', False)]"}
    ),
    "onnxruntime": lambda: small.onnxruntime(with_cuda=False),
    "paddlepaddle": lambda: Package("paddlepaddle", "3.2.0", {"paddle/version/__init__.py": "cuda_version = 'False'"}),
}
CUDA_BUILDS = [
    "torch==2.9.1+cu126",
    "jax[cuda12]",
    "tensorflow[and-cuda]==2.20.0",
    "onnxruntime-gpu<1.27",
    "paddlepaddle-gpu",
]


@pytest.mark.parametrize(("name", "wanted"), list(zip(CPU_BUILDS, CUDA_BUILDS, strict=True)))
def test_a_cpu_build_is_a_fault_only_beside_a_gpu(machine, name, wanted):
    CPU_BUILDS[name]().install(machine)
    assert alarms(quick(machine)) == []
    report = quick(machine.driver("12.8", 89))
    assert alarms(report) == [("cpu-build", name)] and wanted in report["next"][0]["command"] and report["repair"] == []


def test_builds_for_other_gpus_and_minor_cpu_builds_are_no_fault(machine):
    machine.driver("12.8", 89).pretend("torch", "2.9.1", files={"torch/version.py": "cuda = None\nhip = '6.4'\n"})
    assert alarms(quick(machine)) == []
    (machine.site / "torch-2.9.1.dist-info/METADATA").unlink(), (machine.site / "torch-2.9.1.dist-info").rmdir()
    small.onnxruntime(with_cuda=False).install(machine.pretend("cuda-bindings", "12.9.4"))
    assert alarms(quick(machine)) == [("cpu-build", "onnxruntime")]
    torch("2.9.1", "cu128").install(machine)
    report = quick(machine)
    assert alarms(report) == [] and "onnxruntime-gpu" in str([each["fix"] for each in report["findings"]])


def test_a_cpu_twin_that_the_gpu_build_has_overwritten_is_no_fault(machine):
    for_gpu = small.library("search.so", links=[small.library("libcuda.so.1", ["cuInit"])])
    for_cpu = Package("search-cpu", "1", {"search/_C.so": small.library("search.so", ["on_the_cpu"])})
    for_cpu.install(machine.driver("12.8", 89)), Package("search-gpu", "1", {"search/_C.so": for_gpu}).install(machine)
    assert alarms(quick(machine)) == []
    for_cpu.install(machine)
    assert alarms(quick(machine)) == [("duplicate-packages", "search-gpu")]


def test_a_dependency_that_nothing_may_ever_load_is_only_a_note(machine):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    fails = {"video/__init__.py": "raise RuntimeError('the CUDA decoder is not available')"}
    extension("video", "1", "2.9.1", more=fails).install(machine)
    assert alarms(machine.doctor()) == [("job-failed", "video")]
    Package("server", "1", {}, requires=["video"]).install(machine)
    assert alarms(machine.doctor()) == []


def test_an_extension_for_cuda_beside_a_cpu_pytorch(machine):
    torch("2.9.1", "cpu").install(machine), extension("torchvision", "0.24.1", "2.9.1").install(machine)
    assert not works(machine, "torchvision")
    report = machine.doctor()
    assert alarms(report) == [("wrong-build", "torchvision")] and report["next"][0]["command"].endswith("/whl/cpu")


def as_egg(machine, package):
    """As conda's `pytorch` channel has them: with no list of their files."""
    folder = (machine.site / package.metadata).rename(machine.site / f"{package.name}-{package.version}-py3.egg-info")
    (folder / "METADATA").rename(folder / "PKG-INFO"), (folder / "RECORD").unlink()
    (folder / "top_level.txt").write_text(f"{package.name}\n")


def as_editable(machine, package):
    (tree := machine.folder / f"{package.name} checkout").mkdir()
    shutil.move(machine.site / package.name, tree)
    (machine.site / f"{package.name}.pth").write_text(str(tree))
    (machine.site / package.metadata / "RECORD").write_text(f"{package.name}.pth,,\n")
    origin = {"url": tree.as_uri(), "dir_info": {"editable": True}}
    (machine.site / package.metadata / "direct_url.json").write_text(json.dumps(origin))
    return tree


@pytest.mark.parametrize("convert", [as_egg, as_editable])
def test_packages_whose_files_are_not_listed(machine, convert):
    convert(machine.driver("12.8", 89), torch("2.9.1", "cu128", on_pypi=True).install(machine))
    extension("attn", "1", "2.9.1", as_module=True).install(machine)
    assert works(machine, "attn") and alarms(quick(machine)) == []
    convert(machine, extension("video", "1", "2.8.0").install(machine))
    assert not works(machine, "video") and alarms(quick(machine)) == [("wrong-build", "video")]


def test_what_a_checkout_keeps_for_another_python_is_no_fault(machine):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    stale = {"attn/_old.cpython-39-x86_64-linux-gnu.so": extension("attn", "1", "2.8.0").files["attn/libops.so"]}
    as_editable(machine, extension("attn", "1", "2.9.1", more=stale).install(machine))
    assert works(machine, "attn") and alarms(quick(machine)) == []


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///src/my%20apex", "dir_info": {"editable": True}}, "-e '/src/my apex'"),
        ({"url": "file:///src/apex", "dir_info": {}}, "/src/apex"),
        ({"url": "https://example.org/apex", "vcs_info": {"vcs": "git", "commit_id": "ab12"}, "subdirectory": "ops"},
         "'git+https://example.org/apex@ab12#subdirectory=ops'"),
        ({"url": "https://example.org/apex-1-py3-none-any.whl", "archive_info": {}}, "apex==1"),
    ],
)  # fmt: skip
def test_a_rebuild_starts_from_where_the_package_came(machine, origin, source):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    apex = extension("apex", "1", "2.8.0").install(machine)
    (machine.site / apex.metadata / "direct_url.json").write_text(json.dumps(origin))
    assert f"--no-deps {source} --no-build-isolation" in quick(machine)["next"][0]["command"]


@pytest.mark.parametrize("version", ["2.9.0a0+872d972e41.nv25.8", "2.9.0.dev20250810+cu128"])
def test_no_release_is_said_to_fit_a_pytorch_that_is_none(machine, version):
    files = {path: data for path, data in torch("2.9.0", "cu128").files.items() if path.startswith("torch/")}
    Package("torch", version, files).install(machine.driver("12.8", 89))
    extension("torchaudio", "2.8.0", "2.8.0", requires=["torch==2.8.0"]).install(machine)
    (finding,) = findings_of(quick(machine), "wrong-build")
    assert "from where it came" in finding["fix"] and "command" not in finding["facts"]


def test_an_inner_module_that_is_never_imported_does_not_fail_its_package(machine):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    plug_in = {f"ops/_trt{small.SUFFIX}": small.library("_trt.so", links=[small.library("libnvinfer.so.10", ["x"])])}
    extension("ops", "1", "2.9.1", as_module=True, more=plug_in).install(machine)
    report = machine.doctor()
    assert works(machine, "ops") and "libnvinfer.so.10" in str(report["findings"])
    assert alarms(report) == []
    (start := machine.site / "ops/__init__.py").write_text(
        f"{start.read_text()}try: from . import _trt\nexcept ImportError: pass"
    )
    assert alarms(machine.doctor()) == [("library-not-found", "ops")]


def test_a_cpu_build_beside_another_way_to_the_gpu_is_only_a_note(machine):
    small.onnxruntime(with_cuda=False).install(machine.driver("12.8", 89))
    Package("database", "1", {}, requires=["onnxruntime"]).install(machine)
    assert alarms(quick(machine)) == [("cpu-build", "onnxruntime")]
    for_gpu = small.library("libllm.so", links=[small.library("libcuda.so.1", ["cuInit"])])
    Package("llm", "1", {"llm/libllm.so": for_gpu}).install(machine)
    assert alarms(quick(machine)) == []
    torch("2.9.1", "cpu").install(machine)
    assert alarms(quick(machine)) == [("cpu-build", "torch")]
    machine.pretend("jax-cuda12-plugin", "0.6.2")
    assert ("cpu-build", "torch") not in alarms(quick(machine))


def test_a_dependencys_kernels_are_not_missed_without_a_gpu(machine):
    torch("2.9.1", "cpu").install(machine), extension("quantize", "1", "2.9.1").install(machine)
    Package("tune", "1", {}, requires=["quantize"]).install(machine)
    assert alarms(machine.doctor()) == []


def test_a_cuda_build_that_looks_like_the_cpu_one_that_overwrote_it(machine):
    for name, is_for_cuda in (("tensorflow", True), ("tensorflow-cpu", False)):
        files = {
            "tensorflow/python/platform/build_info.py": f"[('is_cuda_build', {is_for_cuda})]",
            "tensorflow/libtensorflow_framework.so.2": small.library("framework.so", [f"cuda_{is_for_cuda}"]),
        }
        Package(name, "2.20.0", files).install(machine)
    assert alarms(quick(machine)) == []
    report = quick(machine.driver("12.8", 89))
    assert alarms(report) == [("duplicate-packages", "tensorflow")] and "tensorflow-cpu" in report["verdict"]
    assert report["next"][0]["command"].endswith("--reinstall --no-deps tensorflow==2.20.0")


def test_a_damaged_companion_comes_again_from_pytorchs_index(machine):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    extension("torchvision", "0.24.1+cu128", "2.9.1", tag="cu128").install(machine)
    (machine.site / "torchvision/__init__.py").unlink()
    assert quick(machine)["next"][0]["command"].endswith("/whl/cu128")


@pytest.mark.parametrize("way", WAYS)
def test_a_package_that_loads_its_own_copy_after_a_failure_gets_that(machine, way):
    own = small.library("libcudart.so.12", ["cudaOfThisPackage"])
    recovers = """
import ctypes
try:
    ctypes.CDLL(__path__[0] + "/libplug.so")
except OSError:
    ctypes.CDLL(__path__[0] + "/private/libcudart.so.12")
    ctypes.CDLL(__path__[0] + "/libplug.so")
"""
    plug = small.library("libplug.so", wants=["cudaOfThisPackage"], links=[own])
    files = {"own/__init__.py": recovers, "own/libplug.so": plug, "own/private/libcudart.so.12": own}
    Package("own", "1", files).install(machine.driver("12.9", 89).install(RUNTIME_12_9))
    assert machine.value("import own; show(1)") == under(machine, way, "import own; show(1)") == 1


def test_removing_one_of_two_builds_leaves_the_other_without_files(machine):
    small.onnxruntime(with_cuda=True).install(machine.driver("12.8", 89))
    (machine.site / "onnxruntime/__init__.py").unlink()
    assert "has lost files" in quick(machine)["verdict"]


def test_a_system_library_gets_the_systems_line(machine):
    torch("2.9.1", "cu128").install(machine)
    extension("video", "1", "2.9.1", links=[small.library("libavcodec.so.99"), small.library("libGL-9.so.1")]).install(
        machine
    )
    (finding,) = findings_of(quick(machine), "system-library")
    assert finding["facts"]["command"].endswith("apt-get install -y ffmpeg libgl-9-1")


@pytest.mark.parametrize("way", WAYS)
def test_a_swallowed_load_through_ctypes_is_cured(machine, way):
    torch("2.9.1", "cu130").install(machine.driver("13.0", 89).install(RUNTIME_12_9))
    runtime = library(RUNTIME_12_9, "libcudart.so.12")
    extension("attn", "1", "2.9.1", links=[runtime], wants=["cudaRuntimeGetVersion"]).install(machine)
    job = "import attn; show(attn.library is not None)"
    assert machine.value(job) is False and under(machine, way, job) is True


def test_it_is_called_cured_only_when_that_was_seen(machine):
    torch("2.9.1", "cu130").install(machine.driver("13.0", 89))
    machine.toolkit(at="usr/local/cuda-12.9").joinpath("lib64/libcudart.so.12").symlink_to(
        runtime := library(RUNTIME_12_9, "libcudart.so.12")
    )
    extension("attn", "1", "2.9.1", links=[runtime]).install(machine)
    assert "does not find libcudart.so.12" in str(quick(machine)) and "cures this" not in str(quick(machine))
    report = machine.doctor()
    assert "cujitfix cures this" in str(report["findings"]) and report["verdict"] == "attn needs cujitfix."


def test_a_plug_in_that_is_never_opened_is_no_fault(machine):
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89).install(RUNTIME_12_9))
    runtime = library(RUNTIME_12_9, "libcudart.so.12")
    provider = small.library("libprovider.so", links=[small.library("libnvinfer.so.10"), runtime])
    extension("infer", "1", "2.9.1", links=[runtime], more={"infer/libprovider.so": provider}).install(machine)
    assert alarms(quick(machine)) == []


def test_the_hook_serves_ctypes_in_a_package_that_it_does_not_know(machine):
    binary = small.library("libown.so", links=[library(RUNTIME_12_9, "libcudart.so.12")])
    Package("own", "1", {"own/libown.so": binary}).install(machine.install(RUNTIME_12_9))
    job = f"import ctypes; show([bool(ctypes.CDLL({str(machine.site / 'own/libown.so')!r})), str(failure(ctypes.CDLL, 'libcudart.so.11.0'))])"
    assert "libcudart.so.12" in machine.run(job).stderr
    assert under(machine, "hook", job)[0] is True


def test_nvjpeg_is_fetched_for_a_package_that_links_to_it(machine, wheelhouse):
    wheel = "nvidia-nvjpeg-cu12==12.4.0.76"
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89).install("pip"))
    extension("images", "1", "2.9.1", links=[next(downloads.unpacked(wheel).rglob("libnvjpeg.so.12"))]).install(machine)
    assert not works(machine, "images")
    assert machine.cli("fix", "--yes", "--wheels", wheelhouse(wheel)).returncode == 0
    assert machine.value("import cujitfix, images; show(images.library is not None)")


@pytest.mark.parametrize(
    ("wheel", "path"),
    [("cutensor-cu12", "cutensor/lib/libcutensor.so.2"), ("tensorrt-cu12-libs", "tensorrt_libs/libnvinfer.so.10")],
)
def test_libraries_outside_nvidias_folder_are_wanted_and_found(machine, wheel, path):
    soname = path.rpartition("/")[2]
    torch("2.9.1", "cu128").install(machine.driver("12.8", 89))
    Package(
        "nvidia-cublas-cu12", "12.9.1.4", {"nvidia/cublas/lib/libcublasLt.so.12": small.library("libcublasLt.so.12")}
    ).install(machine)
    extension("user", "1", "2.9.1", links=[small.library(soname)]).install(machine)
    assert [want["requirement"].partition("=")[0] for want in quick(machine)["repair"]] == [wheel]
    Package(wheel, "2.0", {path: small.library(soname)}).install(machine)
    assert not works(machine, "user") and machine.value("import cujitfix, user; show(user.library is not None)")


def test_commands_name_a_python_that_is_not_on_path(machine):
    torch("2.9.1", "cpu").install(machine.driver("12.8", 89).install("pip"))
    assert quick(machine, PATH="/nowhere")["next"][0]["command"].startswith(f"{machine.python} -m pip install torch==")
