"""TensorFlow."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes, usual
from cujitfix.catalog.parts import (
    LIBDEVICE,
    PARTS,
    PTXAS,
)
from cujitfix.catalog.reading import (
    binary_at,
    major_after,
    version_after,
)
from cujitfix.catalog.rows import (
    CPU,
    OTHER_GPU,
    REACHES_GPU,
    TOOLKIT,
    Build,
    Consumer,
    Job,
    Need,
    Row,
    Setting,
)
from cujitfix.system.common import read_text

_XLA_OPTION = "--xla_gpu_cuda_data_dir="
_BUILD_INFO = ("tensorflow", "python", "platform", "build_info.py")


def _read(tensorflow: Consumer) -> Iterator[Consumer]:
    build = read_text(tensorflow.path(*_BUILD_INFO))
    if "'is_cuda_build', True" not in build:
        platform = OTHER_GPU if "'is_rocm_build', True" in build else CPU
        yield from [tensorflow._replace(platform=platform)] if build else []
        return
    # Newer builds do not record their CUDA, but an extra of theirs asks for its wheels.
    built_for = version_after("cuda_version", tensorflow.path(*_BUILD_INFO))
    required = " ".join(requirement.name for requirement in tensorflow.distribution.requirements())
    # This file opens the libraries, and builds differ in which of the wheels its RUNPATH reaches.
    runpath = binary_at(tensorflow.path("tensorflow", "libtensorflow_framework.so.2")).folders
    if major := built_for.major if built_for else major_after("nvidia-cudnn-cu", required):
        yield tensorflow._replace(major=major, folders=tuple(dict.fromkeys(map(os.path.normpath, runpath))))


def _root(need: Need, tensorflow: Consumer) -> Iterator[Need]:
    rest = os.environ.get("XLA_FLAGS", "").partition(_XLA_OPTION)[2]
    chosen = rest[1:].partition(rest[0])[0] if rest.startswith(("'", '"')) else "".join(rest.split()[:1])
    yield need._replace(own=(chosen,), chosen_by="XLA_FLAGS") if chosen else need


def _libraries(need: Need, tensorflow: Consumer) -> Iterator[Need]:
    is_for_cudnn_8 = "'cudnn_version', '8" in read_text(tensorflow.path(*_BUILD_INFO))
    yield need._replace(sonames=(PARTS["cudnn"].files[0].format(8),)) if is_for_cudnn_8 else need


_NEEDS = (
    Need(
        parts=(LIBDEVICE, PTXAS),
        before="tensorflow",
        means=TOOLKIT,
        search=usual.XLA_SEARCH,
        faulty=usual.XLA_FAULTY,
        setting=Setting(names=("XLA_FLAGS",), form=_XLA_OPTION + '"{}"', joiner=" ", lasting=True),
        rules=(REACHES_GPU,),
        read=_root,
    ),
    Need(parts=usual.XLA_LIBRARIES, before="tensorflow", search=routes.RUNPATH, read=_libraries),
)


_JOB = Job(
    module="tensorflow",
    imports="import tensorflow as tf",
    run="""
if not tf.config.list_physical_devices("GPU"):
    raise RuntimeError("TensorFlow finds no GPU")
tf.config.set_soft_device_placement(False)
with tf.device("/GPU:0"):
    f = tf.function(lambda x: x * 2 + tf.cos(x - tf.abs(x)), jit_compile=True, autograph=False)
    x = tf.nn.conv1d(tf.constant([[[0.0], [1.0], [2.0], [3.0]]]), tf.ones((1, 1, 1)), 1, "VALID")
    expect(f(tf.reshape(x, [4])).numpy().tolist())
""",
    folders=("KERAS_HOME",),
    variables=(("TF_FORCE_GPU_ALLOW_GROWTH", "true"),),
)

ROWS = (
    Row(
        name="tensorflow",
        title="TensorFlow",
        distributions=("tensorflow", "tf-nightly"),
        modules=("tensorflow",),
        read=_read,
        needs=_NEEDS,
        job=_JOB,
        builds=(Build(major=12, install="tensorflow[and-cuda]"),),
        conda="tensorflow-gpu",
        without_cuda=("tensorflow-cpu", "tensorflow-intel"),
        is_framework=True,
        is_linux_only=True,
    ),
)
