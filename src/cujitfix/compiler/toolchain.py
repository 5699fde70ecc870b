"""One NVRTC with its nvJitLink, and compiling and linking on them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

from cujitfix.compiler import locating
from cujitfix.compiler.code import (
    DEFAULT_NAME,
    BatchJob,
    Code,
    Language,
    LinkInput,
    LinkOutput,
    Output,
    Source,
)
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.orders import Order
from cujitfix.compiler.running import run_tasks
from cujitfix.errors import CujitError
from cujitfix.inventory.model import Copy
from cujitfix.resolver.plan import CHOSEN


class Toolchain:
    """Get one from `ensure_toolchain`. `nvrtc` and `nvjitlink` each have a `version`, a `path` and an `origin`."""

    def __init__(self, opened: OpenPair) -> None:
        self._pair = opened
        self.nvrtc: Copy = opened.nvrtc
        self.nvjitlink: Copy | None = opened.nvjitlink
        self.driver = opened.driver

    def __repr__(self) -> str:
        return f"<Toolchain: {self.nvrtc.title}, {self.nvjitlink.title if self.nvjitlink else 'no nvJitLink'}>"

    def __str__(self) -> str:
        driver = f"Driver: CUDA {self.driver.version}" if self.driver else "Driver: none"
        return "\n".join([str(self.nvrtc), str(self.nvjitlink or "nvJitLink: none"), driver])

    @property
    def reasons(self) -> list[tuple[Copy, str]]:
        """Why each copy that was considered won or lost."""
        return sorted(
            self._pair.pair.reasons.items(), key=lambda item: (not item[1].startswith(CHOSEN), item[0].kind != "nvrtc")
        )

    @property
    def include_dirs(self) -> list[str]:
        """The folders of CUDA's own headers for this release, as far as they are on the disk."""
        return locating.include_dirs(self._pair.surveyed, self.nvrtc)

    def locate(self, part: str) -> str:
        """The path of a part that fits this toolchain, such as "ptxas" or "libdevice". For headers, their folder.

        Raises ToolchainError, with the command that gets it.
        """
        return locating.locate(self._pair.surveyed, self.nvrtc, part)

    def cuda_home(self) -> str:
        """A complete toolkit of this release, made of links. Raises ToolchainError, with the command that gets one."""
        return locating.complete_toolkit(self._pair.surveyed, self.nvrtc)

    def compile(
        self,
        source: Source,
        *,
        output: Output = "cubin",
        arch: object = None,
        options: Iterable[str] = (),
        name: str = DEFAULT_NAME,
        headers: Mapping[str, str | bytes] | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] = (),
        name_expressions: Iterable[str] = (),
        cache: bool = True,
        language: Language = "c++",
    ) -> Code:
        """Compile CUDA C++, or NVVM IR with language="nvvm". Raises CompileError.

        `source` is the text, or a Path to it. `arch` is the first visible GPU's unless given, and may be a list for a
        fatbin. `headers` maps names to text. CUDA's own headers are searched after `include_dirs`. Each of
        `name_expressions`, such as "scale<float>", gets an entry in `lowered_names`.
        """
        order = Order(
            self._pair,
            source,
            output=output,
            arch=arch,
            options=options,
            name=name,
            headers=headers,
            include_dirs=include_dirs,
            name_expressions=name_expressions,
            cache=cache,
            language=language,
        )
        run_tasks(self._pair, order.tasks)
        return order.code()

    @overload
    def compile_many(
        self,
        jobs: Iterable[BatchJob],
        workers: int | None = None,
        return_exceptions: Literal[False] = False,
        **shared: Any,
    ) -> list[Code]: ...
    @overload
    def compile_many(
        self, jobs: Iterable[BatchJob], workers: int | None = None, return_exceptions: bool = False, **shared: Any
    ) -> list[Code | CujitError]: ...
    def compile_many(
        self, jobs: Iterable[BatchJob], workers: int | None = None, return_exceptions: bool = False, **shared: Any
    ) -> list[Any]:
        """Compile on worker processes, and give the results in the order of `jobs`.

        A job is a source, or a dict of `compile`'s arguments. `shared` holds arguments for every job that does not
        give its own. `workers` is the most processes to use; by default, what the processors and the memory allow.
        A bad argument is raised before any job runs, and the first failure to compile once all have run. With
        `return_exceptions`, an error takes its result's place.
        """
        from cujitfix.compiler.batch import compile_many

        return compile_many(self._pair, jobs, workers, return_exceptions, shared)

    def link(
        self,
        inputs: Iterable[LinkInput],
        *,
        arch: object = None,
        options: Iterable[str] = (),
        cache: bool = True,
        output: LinkOutput = "cubin",
    ) -> Code:
        """Link to a cubin, or link LTO-IR to PTX. Raises LinkError.

        An input is a Code, or the bytes or path of LTO-IR, PTX, a cubin, a fatbin, an object file or an archive.
        `arch` is taken from the inputs unless given.
        """
        from cujitfix.compiler.link.linking import link

        return self._pair.hand_out(link(self._pair, inputs, arch, options, cache, output))
