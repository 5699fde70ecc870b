"""JAX and TensorFlow: their runtime libraries, and the libdevice and ptxas that XLA compiles with."""

import hashlib
from pathlib import Path

import pytest

from support import downloads
from support.cures import FIRST, NVCC_13_0, fix, in_each_way
from support.idle_driver import idle_driver
from support.machine import codes
from support.sites import add_libraries, add_wheels

JAX = [f"{name}==0.10.2" for name in ("jax", "jaxlib", "jax-cuda13-plugin", "jax-cuda13-pjrt")]
TENSORFLOW = "tensorflow==2.22.1"
NVCC_12 = "nvidia-cuda-nvcc-cu12==12.9.86"
# JAX compiles for a GPU that is only described.
JAX_COMPILES = """
import jax
from jax.experimental import topologies
GPU = '''platform_name: "CUDA" gpu_device_info {
    cuda_compute_capability { major: 8 } core_count: 8 fpus_per_core: 64 clock_rate_ghz: 1
    threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
    shared_memory_per_block: 49152 shared_memory_per_block_optin: 49152 shared_memory_per_core: 49152
    registers_per_block_limit: 65536 registers_per_core_limit: 65536
    block_dim_limit_x: 65535 block_dim_limit_y: 65535 block_dim_limit_z: 65535
    device_memory_size: 1000000000 memory_bandwidth: 1000000000 l2_cache_size: 1000000 }'''
jax.config.update("jax_platforms", "cpu")
gpu = topologies.get_topology_desc("", "cuda", target_config=GPU, topology="1x1x1").devices[0]
x = jax.ShapeDtypeStruct((8,), "float32", sharding=jax.sharding.SingleDeviceSharding(gpu))
show("sine" in jax.jit(jax.numpy.sin).lower(x).compile().as_text())
"""
# It checks the version of each library as its back end starts.
JAX_STARTS = "import jax, jax_plugins.xla_cuda13 as plugin; plugin.initialize(); show(True)"
TENSORFLOW_GPUS = "import tensorflow as tf; show(len(tf.config.list_physical_devices('GPU')))"


@pytest.fixture
def jax(for_xla):
    return add_wheels(for_xla, *JAX).driver("13.0", 80)


@pytest.fixture
def tensorflow(for_xla):
    return add_wheels(for_xla, TENSORFLOW)


def test_jax_gets_libdevice_and_ptxas(jax, wheelhouse):
    assert "libdevice not found" in add_libraries(jax, 13).run(JAX_COMPILES).stderr
    assert codes(jax.doctor())
    fix(jax, wheelhouse(*NVCC_13_0, *downloads.HEADERS_13_0))
    assert in_each_way(jax, JAX_COMPILES)


def test_a_healthy_jax_is_left_alone(jax):
    add_wheels(add_libraries(jax, 13), *NVCC_13_0)
    job = JAX_COMPILES + "show([name for name in os.environ if name.startswith(('CUDA', 'XLA'))])"
    assert jax.value(FIRST + job) == jax.value(job)
    assert codes(jax.doctor()) == []


def test_jax_gets_libraries_that_it_cannot_see(jax):
    add_wheels(add_libraries(jax, 13, into=jax.folder / "elsewhere"), *NVCC_13_0)
    (jax.site / "elsewhere.pth").write_text(str(jax.folder / "elsewhere"))
    assert "Unable to load" in jax.run(JAX_STARTS).stderr
    assert jax.value(FIRST + JAX_STARTS)


def test_tensorflow_gets_libraries_that_it_cannot_see(tensorflow):
    add_wheels(add_libraries(tensorflow, 12, into=tensorflow.folder / "elsewhere"), NVCC_12)
    (tensorflow.site / "elsewhere.pth").write_text(str(tensorflow.folder / "elsewhere"))
    done = tensorflow.driver("12.9", 80, idle_driver()).run(TENSORFLOW_GPUS)
    assert "Cannot dlopen some GPU libraries" in done.stderr and "=>0" in done.stdout
    assert tensorflow.value(FIRST + TENSORFLOW_GPUS) == 1


def xla_search():
    source, package = Path(__file__).with_name("xla_search.cc"), downloads.unpacked(TENSORFLOW) / "tensorflow"
    command = ["g++", "-std=c++17", "-DNDEBUG", "-shared", "-fPIC", f"-I{package / 'include'}", source]
    command += package.glob("libtensorflow_*.so.2")
    name = f"xla-search/{TENSORFLOW}-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"
    return downloads.once(name, lambda folder: downloads.check(*command, "-o", folder / "search.so")) / "search.so"


def test_tensorflow_gets_libdevice_and_ptxas(tensorflow, wheelhouse):
    job = f"""
import ctypes, tensorflow
search = ctypes.CDLL({str(xla_search())!r}).search
search.restype = ctypes.c_char_p
show([os.path.isfile(path) for path in search().decode().split("\\n")] + [os.environ.get("XLA_FLAGS")])
"""
    assert add_libraries(tensorflow, 12).driver("12.9", 80).value(job) == [False, False, None]
    fix(tensorflow, wheelhouse(NVCC_12, "nvidia-cuda-nvcc-cu12==12.4.131"))
    *found, flags = tensorflow.value(FIRST + job, XLA_FLAGS="--xla_cpu_enable_fast_math=false")
    assert found == [True, True] and "--xla_cpu_enable_fast_math=false" in flags
    assert add_wheels(tensorflow, NVCC_12).value(FIRST + job) == [True, True, None]  # it finds this wheel by itself
