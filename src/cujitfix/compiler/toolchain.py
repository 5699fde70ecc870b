"""One NVRTC with its nvJitLink, and compiling and linking on them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

from cujitfix.activation import loader
from cujitfix.compiler import arguments
from cujitfix.compiler.code import (
    DEFAULT_NAME,
    BatchJob,
    Code,
    Language,
    LinkInput,
    LinkOutput,
    Output,
    Source,
    note_produced,
)
from cujitfix.compiler.native import NvJitLink, Nvrtc
from cujitfix.compiler.orders import Order
from cujitfix.compiler.parts import WithParts
from cujitfix.compiler.running import run_jobs
from cujitfix.errors import CujitError
from cujitfix.inventory import with_gpus
from cujitfix.inventory.model import Copy
from cujitfix.releases import Arch
from cujitfix.resolver import faults
from cujitfix.resolver.plan import CHOSEN, Pin
from cujitfix.resolver.survey import Survey

_FIRST_WITH_BUNDLED_HEADERS = (13, 3)


class Toolchain(WithParts):
    """Get one from `ensure_toolchain`. `nvrtc` and `nvjitlink` each have a `version`, a `path` and an `origin`."""

    def __init__(self, pin: Pin, surveyed: Survey) -> None:
        assert pin.nvrtc and pin.builtins
        self.pin, self.surveyed = pin, surveyed
        self.nvrtc: Copy = pin.nvrtc
        self.nvjitlink: Copy | None = pin.nvjitlink
        self.driver = surveyed.inventory.driver
        loader.open_copy(pin.builtins)  # NVRTC asks for it by bare name, and may not look beside itself
        self._compiler = Nvrtc(loader.open_copy(pin.nvrtc), pin.nvrtc.version)
        self._linker = pin.nvjitlink and NvJitLink(loader.open_copy(pin.nvjitlink), pin.nvjitlink.version)
        self._builds = (pin.nvrtc, pin.builtins)
        self._cuda_folders: list[str] | None = None
        self._paths: dict[str, str] = {}
        self._arch: Arch | None = None

    def __repr__(self) -> str:
        return f"<Toolchain: {self.nvrtc.title}, {self.nvjitlink.title if self.nvjitlink else 'no nvJitLink'}>"

    def __str__(self) -> str:
        driver = f"Driver: CUDA {self.driver.version}" if self.driver else "Driver: none"
        return "\n".join([str(self.nvrtc), str(self.nvjitlink or "nvJitLink: none"), driver])

    @property
    def reasons(self) -> list[tuple[Copy, str]]:
        """Why each copy that was considered won or lost."""
        return sorted(
            self.pin.reasons.items(), key=lambda item: (not item[1].startswith(CHOSEN), item[0].kind != "nvrtc")
        )

    def _located(self, part: str) -> str:
        """`locate` searches the disk afresh, which is too slow for every compile."""
        if not os.path.exists(self._paths.get(part, "")):
            self._paths[part] = self.locate(part)
        return self._paths[part]

    def _for_arch(self, arch: Arch) -> "Toolchain":
        """The same libraries, with `arch` in place of the first GPU's."""
        import copy

        other = copy.copy(self)
        other._arch = arch
        return other

    def _default_arch(self) -> Arch:
        if self._arch:
            return self._arch
        if self.surveyed.settings.arch:
            return arguments.arch(self.surveyed.settings.arch)
        if gpus := with_gpus(self.surveyed.inventory._replace(gpus=None), exact=True).gpus:
            return Arch(gpus[0].arch)
        raise arguments.refuse("No GPU is visible, so the architecture is not known.", 'Pass arch, as in arch="sm_89".')

    def _headers(self, last_resort: bool = False) -> list[str]:
        """The folders of CUDA's own headers for this NVRTC's release. `last_resort` searches again."""
        if self._cuda_folders is None or last_resort:
            folders = self.include_dirs
            if self.nvrtc.version >= _FIRST_WITH_BUNDLED_HEADERS:
                from cujitfix.compiler.extra_headers import bundled_folders

                folders = folders + bundled_folders(self._compiler, self.nvrtc.version, folders, unpack=last_resort)
            self._cuda_folders = folders
        return self._cuda_folders

    def _hand_out(self, code: Code) -> Code:
        note_produced(code.data)
        if code.kind == "ptx" and self.driver and code.producer.release > self.driver.version:
            writer = self.nvjitlink if self.nvjitlink and code.producer != self.nvrtc.version else self.nvrtc
            arguments.warn(str(faults.ptx_too_new(writer, self.driver)))
        return code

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
            self,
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
        run_jobs(self, order.jobs)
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

        return compile_many(self, jobs, workers, return_exceptions, shared)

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
        from cujitfix.compiler.linking import link

        return self._hand_out(link(self, inputs, arch, options, cache, output))
