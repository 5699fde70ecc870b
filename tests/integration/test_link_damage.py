"""Link input that cujitfix did not produce never kills the caller, and never loses its kernel in silence."""

import pytest

from support.downloads import pair

HELPERS = """
import cujitfix, subprocess
SOURCE = 'extern "C" __global__ void k(float *x, int n) { int i = threadIdx.x; if (i < n) x[i] *= 2; }'
def whole(kind, arch=80): return cujitfix.compile(SOURCE, output=kind, arch=arch, options=["-rdc=true"])
def zeroed(data, start): return data[:start].ljust(len(data), b"\\0")
"""


@pytest.mark.parametrize("release", ["12.8", "13.0"])
def test_a_file_whose_end_is_zeros_gives_link_error(machine, release):
    script = """
def bare(kind, data):
    if not (child := os.fork()):
        os._exit(cujitfix.ensure_toolchain()._pair.linker.link([("x", kind, data)], ["-arch=sm_80"]).status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
cubin = whole("cubin").data
codes = set()
for code in map(whole, ("cubin", "ltoir", "ptx", "fatbin")):
    assert cujitfix.link([code.data]).data
    for start in (len(code.data) // 3, len(code.data) * 2 // 3, len(code.data) - 40):
        for damaged in (zeroed(code.data, start), code._replace(data=zeroed(code.data, start))):
            error = failure(cujitfix.link, [damaged], arch=80)
            assert isinstance(error, cujitfix.LinkError) and "#1" in str(error), error
            codes.add(error.code)
show([sorted(codes), bare("cubin", zeroed(cubin, len(cubin) - 40))])
"""
    codes, bare = machine.install(*pair(release)).value(HELPERS + script)
    assert "invalid-input" in codes and bare < 0
    assert not list((machine.folder / "tmp").iterdir())


def test_a_kernel_that_the_linker_drops_is_missed(machine):
    script = """
import struct
from cujitfix.compiler.link import linking
from cujitfix.compiler.link.cubin import Cubin
foreign = whole("cubin").data + bytes(8)
assert Cubin(cujitfix.link([foreign], cache=False).data).kernels() == {"k"}
assert Cubin(cujitfix.link([foreign, whole("ptx").data.replace(b" k(", b" j(")], options=["-kernels-used=j"]).data).kernels() == {"j"}
other_gpu = failure(cujitfix.link, [whole("fatbin", [89, 90]).data], arch=80)
empty, run = cujitfix.compile("", output="ptx", arch=80), linking._run
linking._run = lambda toolchain, inputs, flags: run(toolchain, linking.read_inputs([empty]), flags)
show([str(other_gpu), *(str(failure(cujitfix.link, [item])) for item in (foreign, whole("ptx").data + b" "))])
"""
    other_gpu, *dropped = machine.install(*pair("12.8")).value(HELPERS + script)
    assert "holds code for sm_89, sm_90, and none for sm_80" in other_gpu
    assert all("lost k of link input #1" in text for text in dropped)


def test_only_foreign_input_costs_a_worker_which_also_catches_what_the_linker_prints(machine):
    script = """
real, started = subprocess.Popen, []
subprocess.Popen = lambda *arguments, **options: started.append(1) or real(*arguments, **options)
counts = []
for item in (whole("ptx"), whole("cubin").data, whole("ptx").data + b" ", whole("ptx").data + b" "):
    cujitfix.link([item])
    counts.append(len(started))
caller = cujitfix.compile(CALLER, output="ptx", arch=80, options=["-rdc=true"])
show([counts, failure(cujitfix.link, [caller.data + b" "]).findings[0].facts["symbol"]])
"""
    assert machine.install(*pair("12.4")).value(HELPERS + script) == [[0, 0, 1, 1], "_Z1ff"]
