"""Works out the toolchain that `build` and `env` give a build, and what must be fetched for it."""

import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import PathFinder

from cujitfix.activation.planning import survey
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import PARTS, PROFILER
from cujitfix.compiler.locating import built_toolkit, look_for, refusal
from cujitfix.compiler.workers.capacity import workers_that_fit
from cujitfix.findings import NOTE, Finding, listed
from cujitfix.inventory import with_gpus
from cujitfix.inventory.model import Gpu
from cujitfix.inventory.needs import with_clashes
from cujitfix.releases import archs_of
from cujitfix.repair import build_tools
from cujitfix.repair.wants import Want, want_of, want_of_gxx
from cujitfix.repair.wording import worded
from cujitfix.resolver.supply.for_builds import base_of, choose_toolkit
from cujitfix.resolver.supply.toolkits import toolkit_of
from cujitfix.settings import read_settings
from cujitfix.system import host
from cujitfix.toolkit.build_variables import Toolchain, variables_for
from cujitfix.toolkit.host_compiler import choose_compiler
from cujitfix.toolkit.visual_studio import visual_cxx_fault

NATIVE = "native"
_BYTES_FOR_A_JOB = 4 << 30  # nvcc on a large PyTorch kernel
_FIRST_THAT_SPLITS = (12, 9)  # earlier ones have the option too, but were not tried with it
_USUAL_GPUS = (75, 80, 86, 90, 100, 120)


class Preparation:
    """`archs` are those of --arch, and `missed` the parts and tools that an earlier try has lacked."""

    def __init__(self, archs: Sequence[int | str] = (), missed: Sequence[str] = ()) -> None:
        surveyed = survey(read_settings())
        if surveyed.obstacle:
            raise refusal(surveyed.obstacle)
        inventory = with_clashes(with_gpus(look_for(surveyed, tuple(PARTS)), exact=False))
        self.gpus = sorted({gpu.arch for gpu in inventory.gpus or ()})
        self._has_real_gpu = bool(self.gpus) and not surveyed.settings.arch
        if NATIVE in archs and not self.gpus:
            summary = "--arch native needs a GPU, and none is visible here."
            raise refusal(Finding("invalid-option", summary, "Name the architecture, as in --arch sm_89."))
        named = [arch for arch in archs if isinstance(arch, int)]
        self.only_for = tuple(sorted({*named, *(self.gpus if NATIVE in archs else ())}))
        self.inventory = inventory._replace(gpus=tuple(map(Gpu, self.only_for))) if archs else inventory
        self.base = base_of(inventory)
        self.choice = choose_toolkit(self.inventory, surveyed.plan, [name for name in missed if name in PARTS])
        if self.choice.release is None:
            raise refusal(self._no_release())
        self.release = self.choice.release
        self.compiler = choose_compiler(inventory, self.release) if host.NAME == "linux" else None
        tools = [build_tools.NINJA, *(build_tools.WITHOUT_ISOLATION if self.base else ())]
        tools += [build_tools.CMAKE] if build_tools.CMAKE.name in missed else []
        self._tools = {tool: build_tools.folder_of(tool, inventory.holdings) for tool in tools}

    def _no_release(self) -> Finding:
        driver = self.inventory.driver
        wishes = [f"sm_{gpu.arch}" for gpu in self.inventory.gpus or ()]
        wishes += [f"{self.base}, which is for CUDA {self.base.major}"] if self.base else []
        wishes += [f"a driver for CUDA {driver.version}"] if driver else []
        return Finding(
            "arch-unsupported", f"No release of CUDA suits {listed(wishes)}.", "`cujitfix doctor` says what to change."
        )

    @property
    def needed(self) -> list[Want]:
        wants = [
            want_of(download, f"The build needs {PARTS[download.part].title}, for CUDA {self.release}.")
            for download in self.choice.lacking
        ]
        if self.compiler and not self.compiler.program:
            wants.append(
                want_of_gxx(self.compiler.newest, f"nvcc needs a C++ compiler, and {self.compiler.passed_over}.")
            )
        return list({want.requirement.partition("=")[0].rstrip("<>"): want for want in reversed(wants)}.values())[::-1]

    @property
    def helpful(self) -> list[Want]:
        """Many builds do without these."""
        wants = [build_tools.want_of_tool(tool) for tool, folder in self._tools.items() if folder is None]
        if not self.choice.users and PROFILER not in toolkit_of(self.inventory, self.release):
            wants.append(want_of(Download(PROFILER, self.release), "Many builds include the profiler's headers."))
        return wants

    @property
    def remarks(self) -> list[Finding]:
        found = [Finding("offline-compiler", self.choice.passed_over, severity=NOTE)] if self.choice.passed_over else []
        if self.compiler and self.compiler.program and self.compiler.passed_over:
            summary = f"Using {self.compiler.program}, since {self.compiler.passed_over}."
            found.append(Finding("host-compiler", summary, severity=NOTE))
        if host.NAME == "windows" and (fault := visual_cxx_fault(self.inventory, self.release)):
            found.append(worded(fault))
        return found

    def _library_folders(self) -> tuple[str, ...]:
        """Those of the files themselves: a toolkit of links lies in the cache, which is pruned."""
        folders = list(self.base.folders[:1]) if self.base else []
        if self.choice.users:
            return (*folders, os.path.realpath(os.path.join(self.choice.users, "lib64")))
        copies = [copy for copy in toolkit_of(self.inventory, self.release).values() if PARTS[copy.kind].is_library]
        return tuple(dict.fromkeys([*folders, *(copy.folder for copy in copies if PARTS[copy.kind].place == "lib")]))

    def variables(self, is_elsewhere: bool) -> dict[str, str]:
        """`is_elsewhere` if the reader's shell is in another environment, whose pip is not the one that is meant."""
        programs = [folder for tool, folder in self._tools.items() if folder and tool.programs]
        if is_elsewhere:
            programs += [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
        if self.compiler and self.compiler.program.startswith(self.inventory.holdings.packages):
            programs.append(os.path.dirname(self.compiler.program))
        usual = [arch for arch in _USUAL_GPUS if arch in archs_of(self.release)]
        toolchain = Toolchain(
            toolkit=self.choice.users or built_toolkit(self.inventory, self.release, None),
            compiler=self.compiler,
            library_folders=self._library_folders(),
            program_folders=tuple(programs),
            module_folders=tuple(folder for tool, folder in self._tools.items() if folder and not tool.programs),
            only_for=self.only_for,
            unless_listed=() if self._has_real_gpu else tuple(self.gpus or usual),
            jobs=workers_that_fit(bytes_each=_BYTES_FOR_A_JOB),
            splits_files=self.release >= _FIRST_THAT_SPLITS,
            has_base=self.base is not None,
        )
        try:
            variables = variables_for(toolchain, os.environ)
        except OSError as error:
            summary = f"The toolkit's folder cannot be built: {error}."
            raise refusal(Finding("store-unusable", summary, "Set CUJITFIX_HOME to a folder of yours.")) from None
        if is_elsewhere:
            variables["UV_PYTHON"] = sys.executable
        if is_elsewhere and not PathFinder.find_spec("pip"):  # another environment's would install into that one
            variables["PIP_PYTHON"] = sys.executable
        return variables
