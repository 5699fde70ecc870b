"""One NVRTC and its nvJitLink, opened in this process, with all that a compile or a link asks of them."""

import os

from cujitfix.activation import loader
from cujitfix.compiler import arguments, locating
from cujitfix.compiler.code import Code, note_produced
from cujitfix.compiler.native import NvJitLink, Nvrtc
from cujitfix.inventory import with_gpus
from cujitfix.inventory.model import Copy
from cujitfix.releases import Arch
from cujitfix.resolver import faults
from cujitfix.resolver.plan import Pair
from cujitfix.resolver.survey import Survey

_FIRST_WITH_BUNDLED_HEADERS = (13, 3)


class OpenPair:
    def __init__(self, pair: Pair, surveyed: Survey) -> None:
        assert pair.nvrtc and pair.builtins
        self.pair, self.surveyed = pair, surveyed
        self.nvrtc: Copy = pair.nvrtc
        self.nvjitlink: Copy | None = pair.nvjitlink
        self.driver = surveyed.inventory.driver
        loader.open_copy(pair.builtins)  # NVRTC asks for it by bare name, and may not look beside itself
        self.compiler = Nvrtc(loader.open_copy(pair.nvrtc), pair.nvrtc.version)
        self.linker = pair.nvjitlink and NvJitLink(loader.open_copy(pair.nvjitlink), pair.nvjitlink.version)
        self.builds = (pair.nvrtc, pair.builtins)
        self._cuda_folders: list[str] | None = None
        self._paths: dict[str, str] = {}
        self._arch: Arch | None = None

    def located(self, part: str) -> str:
        """`locate` searches the disk afresh, which is too slow for every compile."""
        if not os.path.exists(self._paths.get(part, "")):
            self._paths[part] = locating.locate(self.surveyed, self.nvrtc, part)
        return self._paths[part]

    def for_arch(self, arch: Arch) -> "OpenPair":
        """The same libraries, with `arch` in place of the first GPU's."""
        import copy

        other = copy.copy(self)
        other._arch = arch
        return other

    def default_arch(self) -> Arch:
        if self._arch:
            return self._arch
        if self.surveyed.settings.arch:
            return arguments.arch(self.surveyed.settings.arch)
        if gpus := with_gpus(self.surveyed.inventory._replace(gpus=None), exact=True).gpus:
            return Arch(gpus[0].arch)
        raise arguments.refuse("No GPU is visible, so the architecture is not known.", 'Pass arch, as in arch="sm_89".')

    def headers(self, last_resort: bool = False) -> list[str]:
        """The folders of CUDA's own headers for this NVRTC's release. `last_resort` searches again."""
        if self._cuda_folders is None or last_resort:
            folders = locating.include_dirs(self.surveyed, self.nvrtc)
            if self.nvrtc.version >= _FIRST_WITH_BUNDLED_HEADERS:
                from cujitfix.compiler.extra_headers import bundled_folders

                folders = folders + bundled_folders(self.compiler, self.nvrtc.version, folders, unpack=last_resort)
            self._cuda_folders = folders
        return self._cuda_folders

    def hand_out(self, code: Code) -> Code:
        note_produced(code.data)
        if code.kind == "ptx" and self.driver and code.producer.release > self.driver.version:
            writer = self.nvjitlink if self.nvjitlink and code.producer != self.nvrtc.version else self.nvrtc
            arguments.warn(str(faults.ptx_too_new(writer, self.driver)))
        return code
