"""A driver that has every function of NVIDIA's cuda.h. Those that idle_driver.c does not define succeed at once."""

import hashlib
import re
from pathlib import Path

from support import downloads
from support.machine import MOCK_SOURCE

SOURCE = Path(__file__).with_suffix(".c")


def idle_driver():
    """Its folder, which has no unversioned libcuda.so, like that of many containers."""
    defined = MOCK_SOURCE.read_text() + SOURCE.read_text()

    def build(folder):
        header = next(downloads.unpacked(downloads.HEADERS_13_0[0]).glob("nvidia/*/include/cuda.h")).read_text()
        names = set(re.findall(r"CUDAAPI\s+(cu\w+)", header)) | set(re.findall(r"\bcu[A-Z]\w+_v\d\b", header))
        # Without cuGetProcAddress, callers look each function up by its name.
        rest = [name for name in sorted(names) if f" {name}(" not in defined and "GetProcAddress" not in name]
        (folder / "rest.c").write_text("".join(f"int {name}(void) {{ return 0; }}\n" for name in rest))
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            options = ["-shared", "-fPIC", f"-Wl,-Bsymbolic,-soname,{name}", "-o", folder / name]
            downloads.check("gcc", *options, SOURCE, folder / "rest.c")

    return downloads.once(f"mock/idle-{hashlib.sha256(defined.encode()).hexdigest()[:12]}", build)
