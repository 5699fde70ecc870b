"""The variables that point every kind of build at one toolchain."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cujitfix.catalog.layouts import NVCC, is_linked_toolkit
from cujitfix.system import host
from cujitfix.system.common import names_in, read_text
from cujitfix.toolkit import links
from cujitfix.toolkit.host_compiler import HostCompiler

_NARROWER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "nvcc_for_gpus.py")
# pip reads its own as the value of `build_isolation`, so 0 switches that off.
NO_ISOLATION = {"PIP_NO_BUILD_ISOLATION": "0", "UV_NO_BUILD_ISOLATION": "1"}


class Toolchain(NamedTuple):
    toolkit: str
    compiler: HostCompiler | None
    library_folders: tuple[str, ...]  # where what is built finds its libraries, for as long as they are installed
    program_folders: tuple[str, ...]
    module_folders: tuple[str, ...]
    only_for: tuple[int, ...]  # the GPUs of --arch
    unless_listed: tuple[int, ...]  # for packages that would ask a GPU, where there is none
    jobs: int
    splits_files: bool  # whether nvcc can compile one file's kernels on several threads
    has_base: bool


def _narrowed(toolkit: str, gpus: Sequence[int]) -> str:
    """The same toolkit, with an nvcc in front of its own. Builds reach nvcc by too many ways for any other to hold."""
    start = [sys.executable, "-I", "-S", _NARROWER, os.path.join(toolkit, "bin", NVCC), ",".join(map(str, gpus))]

    def fill(folder: str) -> None:
        os.makedirs(os.path.join(folder, "bin"))
        programs = [f"bin/{name}" for name in names_in(os.path.join(toolkit, "bin")) if name != NVCC]
        for name in [*(name for name in names_in(toolkit) if name != "bin"), *programs]:
            os.symlink(os.path.join(toolkit, name), os.path.join(folder, name))
        with open(os.open(os.path.join(folder, "bin", NVCC), os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
            file.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(start)} "$@"\n'))

    return links.make_folder("-".join(f"sm_{gpu}" for gpu in gpus), start, [f"bin/{NVCC}"], fill)


def _joined(first: Iterable[str], given: str | None, separator: str = os.pathsep) -> str:
    """Without what an earlier call has put there."""
    others = [entry for entry in (given.split(separator) if given else ()) if not is_linked_toolkit(entry)]
    return separator.join(dict.fromkeys([*first, *others]))


def _search_path(toolkit: str, first: Iterable[str], given: str) -> str:
    """The toolkit goes no further ahead than its nvcc needs: conda's has a python and a pip beside it."""
    folders = _joined(first, given).split(os.pathsep)
    place = next((n for n, each in enumerate(folders) if os.path.exists(os.path.join(each, NVCC))), len(folders))
    return os.pathsep.join(dict.fromkeys([*folders[:place], os.path.join(toolkit, "bin"), *folders[place:]]))


def _with_flags(flags: str, given: str | None) -> str:
    return given if given and flags in given else f"{flags} {given or ''}".strip()


def _as_torch_lists(gpus: Sequence[int]) -> str:
    return ";".join(f"{gpu // 10}.{gpu % 10}" for gpu in gpus)


def _for_linking(toolchain: Toolchain, given: Mapping[str, str]) -> dict[str, str]:
    if host.NAME == "windows":
        return {"LIB": _joined([os.path.join(toolchain.toolkit, "lib", "x64")], given.get("LIB"))}
    libraries, stubs = (os.path.join(toolchain.toolkit, name) for name in ("lib64", "lib64/stubs"))
    options = [*(f"-rpath={folder}" for folder in toolchain.library_folders), f"-rpath-link={stubs}"]
    flags = shlex.join(word for option in options for word in ("-Xlinker", option))  # as nvcc takes them too
    return {
        "LIBRARY_PATH": _joined([libraries, stubs], given.get("LIBRARY_PATH")),
        "CMAKE_LIBRARY_PATH": _joined([stubs], given.get("CMAKE_LIBRARY_PATH")),
        "LDFLAGS": _with_flags(flags, given.get("LDFLAGS")),
        "LD_RUN_PATH": _joined(toolchain.library_folders, given.get("LD_RUN_PATH")),
    }


def _for_compiler(compiler: HostCompiler | None, given: Mapping[str, str]) -> dict[str, str]:
    if compiler is None or (compiler.program == shutil.which("g++") and not compiler.passed_over):
        return {}
    chosen = {"CXX": compiler.program, "CUDAHOSTCXX": compiler.program}
    if compiler.for_c != compiler.program and (compiler.passed_over or "CC" not in given):
        chosen["CC"] = compiler.for_c
    flags = f"-ccbin {compiler.program}"
    if "linux-gnu/python" in read_text(
        sys.base_prefix, "include", "python{}.{}".format(*sys.version_info), "pyconfig.h"
    ):
        # Debian's Python takes a header from there, and a compiler with a sysroot of its own would not look.
        chosen["CPPFLAGS"] = _with_flags("-idirafter /usr/include", given.get("CPPFLAGS"))
        flags += " -Xcompiler -idirafter,/usr/include"
    # nvcc takes the last -ccbin, and splits these flags at every space.
    return (
        chosen | {"NVCC_APPEND_FLAGS" if compiler.passed_over else "NVCC_PREPEND_FLAGS": flags}
        if " " not in compiler.program
        else chosen
    )


def variables_for(toolchain: Toolchain, given: Mapping[str, str]) -> dict[str, str]:
    """Those that differ from `given`. Raises OSError."""
    toolkit, gpus = toolchain.toolkit, toolchain.only_for
    if gpus and host.NAME == "linux":
        toolkit = _narrowed(toolkit, gpus)
    variables = {
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT"), toolkit),
        "CUDACXX": os.path.join(toolkit, "bin", NVCC),
        "PATH": _search_path(toolkit, toolchain.program_folders, given.get("PATH", os.defpath)),
        **_for_linking(toolchain, given),
        **_for_compiler(toolchain.compiler, given),
    }
    for name in ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"):
        if name in variables and (users := given.get(name)):
            variables[name] = users if variables[name] in users else f"{users} {variables[name]}"
    if toolchain.module_folders:
        variables["PYTHONPATH"] = _joined(toolchain.module_folders, given.get("PYTHONPATH"))
    if gpus:
        variables |= {
            "TORCH_CUDA_ARCH_LIST": _as_torch_lists(gpus),
            "CUDAARCHS": ";".join(f"{gpu}-real" for gpu in gpus),
        }
        # The wheel would be taken for one that runs anywhere.
        variables |= {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}
    jobs = next(filter(None, map(given.get, ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"))), str(toolchain.jobs))
    given_flags = variables.get("NVCC_PREPEND_FLAGS") or given.get("NVCC_PREPEND_FLAGS", "")
    if gpus and toolchain.splits_files and jobs.isdigit() and "split-compile" not in given_flags:
        # With one architecture left, the largest file would keep one core busy and the others idle.
        variables["NVCC_PREPEND_FLAGS"] = _with_flags(f"--split-compile={jobs}", given_flags)
    defaults = {"MAX_JOBS": jobs, "CMAKE_BUILD_PARALLEL_LEVEL": jobs}
    defaults |= {"MAKEFLAGS": f"-j{jobs}"} if host.NAME == "linux" else {}
    if toolchain.has_base:
        defaults |= NO_ISOLATION
        defaults |= (
            {"TORCH_CUDA_ARCH_LIST": _as_torch_lists(toolchain.unless_listed)} if toolchain.unless_listed else {}
        )
    return {name: value for name, value in defaults.items() if name not in given} | variables
