"""What cujitfix assumes of the loader and of packages, against the real ones."""

import json

import pytest

from cujitfix.catalog.architectures import shared_bytes
from cujitfix.catalog.parts import NVVM, PARTS
from support import downloads
from support.downloads import CUPY_13, HEADERS_12_9, nvrtc, pair
from support.machine import link_or_copy

FIRST = "import cujitfix\n"
BY_NAME = """
import ctypes
minor = ctypes.c_int()
ctypes.CDLL("libnvrtc.so.12").nvrtcVersion(ctypes.byref(ctypes.c_int()), ctypes.byref(minor))
show(f"12.{minor.value}")
"""
CUPY = "from cupy_backends.cuda.libs import nvrtc; show('%d.%d' % nvrtc.getVersion())"


def said(machine, **variables):
    """The release of the NVRTC that doctor says the only consumer gets bare."""
    (consumer,) = json.loads(machine.cli("doctor", "--quick", "--json", **variables).stdout)["consumers"]
    return consumer["bare"]["nvrtc"]["version"][:4]


@pytest.mark.parametrize("order", [("12.4", "12.9", "12.8"), ("12.8", "12.4", "12.9")], ids="-".join)
def test_the_loaders_cache_keeps_its_order(machine, order):
    folders = [machine.toolkit(nvrtc(release), at=f"opt/{release}") / "lib64" for release in order]
    machine.install(*CUPY_13).loader_cache(*folders)
    assert machine.value(CUPY) == machine.value(FIRST + CUPY) == said(machine) == order[0]


def test_the_library_path_splits_at_semicolons(machine):
    older, newer = (machine.toolkit(nvrtc(release), at=f"opt/{release}") / "lib64" for release in ("12.4", "12.8"))
    machine.install(*CUPY_13).on_loader_path(f"/absent;{older}:{newer}")
    assert machine.value(BY_NAME) == machine.value(FIRST + BY_NAME) == said(machine) == "12.4"


def test_pathfinder_prefers_cuda_path_to_cuda_home(machine):
    older, newer = (machine.toolkit(*pair(release), at=f"opt/{release}") for release in ("12.4", "12.8"))
    machine.install("cuda-bindings==12.9.8").variables |= {"CUDA_PATH": older, "CUDA_HOME": newer}
    ask = "from cuda.bindings import nvrtc; show('%d.%d' % nvrtc.nvrtcVersion()[1:])"
    assert machine.value(ask) == machine.value(FIRST + ask) == said(machine) == "12.4"


def test_pathfinder_finds_libnvvm_from_the_loaders_cuda_runtime(machine):
    root = machine.toolkit(at="opt/elsewhere")
    runtime, compiler = (downloads.unpacked(wheel) / "nvidia" for wheel in HEADERS_12_9[:2])
    link_or_copy(runtime / "cuda_runtime/lib/libcudart.so.12", root / "lib64/libcudart.so.12")
    (root / "nvvm/lib64").mkdir(parents=True)
    link_or_copy(compiler / "cuda_nvcc/nvvm/lib64/libnvvm.so", root / "nvvm/lib64/libnvvm.so.4")
    machine.pretend("numba-cuda", "0.30.4").install(*pair("12.9")).on_loader_path(root / "lib64")
    script = """
        import cujitfix
        from cuda.pathfinder import load_nvidia_dynamic_lib
        predicted = cujitfix.resolver.unaided.through_pathfinder(cujitfix.activation.active_survey().inventory, "nvvm")
        show([os.path.realpath(path) for path in (predicted.path, load_nvidia_dynamic_lib("nvvm").abs_path)])
    """
    assert machine.value(script) == [str(root / "nvvm/lib64/libnvvm.so.4")] * 2


def test_cupy_13_goes_by_cuda_path_and_not_by_cuda_home(machine):
    root = machine.install(*CUPY_13, nvrtc("12.8")).toolkit(nvrtc("12.4"), at="opt/toolkit")
    ask = "import cupy; show(cupy.cuda.get_cuda_path())"
    assert (machine.value(ask, CUDA_HOME=root), machine.value(ask, CUDA_PATH=root)) == (None, str(root))
    assert [machine.value(FIRST + CUPY, **{name: root}) for name in ("CUDA_HOME", "CUDA_PATH")] == ["12.8", "12.4"]


@pytest.mark.parametrize(("visible", "count"), [("0,1", 2), ("0,0", 0), ("1,GPU-1", 0), ("0,-1,0", 1)])
def test_a_gpu_that_is_named_twice_is_not_two(machine, visible, count):
    script = "from cujitfix.inventory.gpus import visible_gpus; show(len(visible_gpus(exact=False)))"
    assert machine.driver("12.8", "89,89").value(script, CUDA_VISIBLE_DEVICES=visible) == count


def test_libnvvm_has_each_windows_name_that_pathfinder_knows(machine):
    script = """
        from cuda.pathfinder._dynamic_libs.descriptor_catalog import DESCRIPTOR_CATALOG
        show(next(library.windows.dlls for library in DESCRIPTOR_CATALOG if library.name == "nvvm"))
    """
    names = machine.value(script)
    assert {"nvvm70.dll", "nvvm64.dll", "nvvm64_40_0.dll"} <= set(names)
    on_windows = PARTS[NVVM]._replace(linux=PARTS[NVVM].windows)
    assert all(on_windows.version_in(name) for name in names)


def test_sm_107_has_the_shared_memory_of_its_family():
    assert shared_bytes(107) == shared_bytes(100) == 227 * 1024


def test_a_folders_name_cannot_drive_the_terminal_through_a_warning(machine):
    folder = machine.folder / "wheels\x1b[2J\x9b\r"
    machine.install(*CUPY_13).install(nvrtc("12.4"), into=folder).driver("12.8", 89)
    next(folder.glob("nvidia/*/lib/libnvrtc-builtins.so.*")).unlink()
    text = machine.run(FIRST, PYTHONPATH=folder, CUJITFIX_DEBUG=1).stderr
    assert "wheels\\x1b[2J\\x9b\\r" in text.partition("CujitWarning")[2] and not set(text) & set("\x1b\x9b")
