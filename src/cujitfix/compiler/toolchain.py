"""One NVRTC with its nvJitLink, and compiling and linking on them."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence

from cujitfix.activation import loader
from cujitfix.compiler import arguments
from cujitfix.compiler.caching import through_cache
from cujitfix.compiler.code import OUTPUTS, Code, LinkInput
from cujitfix.compiler.native import NvJitLink, Nvrtc, Result
from cujitfix.compiler.parts import WithParts
from cujitfix.errors import CujitWarning
from cujitfix.inventory import with_gpus
from cujitfix.inventory.model import Copy
from cujitfix.releases import Arch
from cujitfix.resolver import faults
from cujitfix.resolver.plan import CHOSEN, Pin
from cujitfix.resolver.survey import Survey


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

    def _first_gpu(self) -> Arch:
        if self.surveyed.settings.arch:
            return arguments.arch(self.surveyed.settings.arch)
        if gpus := with_gpus(self.surveyed.inventory._replace(gpus=None), exact=True).gpus:
            return Arch(gpus[0].arch)
        raise arguments.refuse("No GPU is visible, so the architecture is not known.", 'Pass arch, as in arch="sm_89".')

    def _headers(self, last_resort: bool = False) -> list[str]:
        """The folders of CUDA's own headers for this NVRTC's release."""
        if self._cuda_folders is None or last_resort:
            self._cuda_folders = self.include_dirs
        return self._cuda_folders

    def compile(
        self,
        source: str | bytes,
        *,
        output: str = "cubin",
        arch: object = None,
        options: Iterable[str] = (),
        name: str = "kernel.cu",
        headers: Mapping[str, str | bytes] | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] = (),
        name_expressions: Iterable[str] = (),
        cache: bool = True,
    ) -> Code:
        """Compile CUDA C++ to "cubin", "ptx" or "ltoir". Raises CompileError.

        `arch` is the first visible GPU's unless given. `headers` maps names to text. CUDA's own headers are searched
        after `include_dirs`. Each of `name_expressions`, such as "scale<float>", gets an entry in `lowered_names`.
        """
        if output not in OUTPUTS:
            raise arguments.refuse(f"output is {output!r:.80}, and must be one of {', '.join(OUTPUTS)}.")
        name = arguments.word(name, "name")
        texts = ((name, arguments.source_text(source, name)), *arguments.header_texts(headers))
        expressions = tuple(dict.fromkeys(arguments.words(name_expressions, "name_expressions")))
        target, given = arguments.split_arch(arch, arguments.words(options, "options"))
        target = target or self._first_gpu()
        flags = (
            f"-arch={target}" if output == "cubin" else f"-arch=compute_{target.number}{target.suffix}",
            *(["-dlto"] if output == "ltoir" and {"-dlto", "--dlink-time-opt"}.isdisjoint(given) else []),
            *given,
            *(f"-I{folder}" for folder in arguments.words(include_dirs, "include_dirs")),
        )
        includes = any(b"include" in text for _, text in texts) or any("include" in option for option in given)

        def attempt(cuda_folders: Sequence[str]) -> Result:
            def build() -> Result:
                all_flags = (*flags, *(f"-I{folder}" for folder in cuda_folders))
                return self._compiler.compile(texts[0][1], name, texts[1:], all_flags, expressions, output)

            return (
                through_cache(build, self._builds, (output, expressions), flags, texts, cuda_folders)
                if cache
                else build()
            )

        folders = self._headers() if includes else []
        result = attempt(folders)
        if result.status and "open source file" in result.log and self._headers(last_resort=True) != folders:
            result = attempt(self._headers())
        if result.status or not result.data:
            from cujitfix.compiler.failures import compile_error

            raise compile_error(self.pin, self.surveyed, result, target, output, flags)
        if output == "ptx" and self.driver and self.nvrtc.version.release > self.driver.version:
            warnings.warn(str(faults.ptx_too_new(self.nvrtc, self.driver)), CujitWarning, stacklevel=2)
        lowered = dict(zip(expressions, result.lowered_names, strict=True))
        return Code(result.data, output, str(target), result.log, lowered, name, self.nvrtc.version)

    def link(
        self, inputs: Iterable[LinkInput], *, arch: object = None, options: Iterable[str] = (), cache: bool = True
    ) -> Code:
        """Link to a cubin. Raises LinkError.

        An input is a Code, or the bytes or path of LTO-IR, PTX, a cubin, a fatbin, an object file or an archive.
        `arch` is taken from the inputs unless given.
        """
        from cujitfix.compiler import failures
        from cujitfix.compiler.inputs import read_inputs

        found = read_inputs(inputs)
        target, given = arguments.split_arch(arch, arguments.words(options, "options"))
        linker, native = self.nvjitlink, self._linker
        if linker is None or native is None:
            raise failures.no_linker(self.pin, self.surveyed)
        failures.check_inputs(self.pin, self.surveyed, linker, found)
        target = target or max(filter(None, (item.arch for item in found)), default=None) or self._first_gpu()
        failures.check_arch(self.pin, self.surveyed, linker, target)
        lto = any(item.needs_lto for item in found) and "-lto" not in given
        flags = (f"-arch={target}", *(["-lto"] if lto else []), *given)

        def build() -> Result:
            failures.check_definitions(self.pin, self.surveyed, found)
            return native.link([item[:3] for item in found], flags)

        blobs = [(item.name, item.data) for item in found]
        result = through_cache(build, (linker,), "link", flags, blobs, None) if cache else build()
        if result.status or not result.data:
            raise failures.link_error(self.pin, self.surveyed, result, target, found)
        lowered = dict(pair for item in found for pair in item.lowered_names)
        return Code(result.data, "cubin", str(target), result.log, lowered, "linked", linker.version)
