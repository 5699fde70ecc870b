"""The other parts of CUDA that go with a toolchain."""

import os

from cujitfix import store
from cujitfix.catalog.parts import CCCL, GROUPS, HEADERS, NVCC, PARTS, WITH_DEVICE_HEADERS, WITH_NVCC
from cujitfix.compiler import arguments
from cujitfix.errors import ToolchainError
from cujitfix.findings import Finding
from cujitfix.inventory import with_parts, without_parts
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import Version
from cujitfix.resolver.headers import headers_for
from cujitfix.resolver.survey import Survey
from cujitfix.system import host
from cujitfix.system.common import names_in


def look_for(surveyed: Survey, names: tuple[str, ...]) -> Inventory:
    """Afresh: `fix` may have run since."""
    inventory = without_parts(surveyed.inventory)._replace(holdings=store.holdings())
    return with_parts(inventory, surveyed.settings, names)


def missing(surveyed: Survey, what: str, kind: str, release: Version | None, added: str) -> ToolchainError:
    from cujitfix.repair.advice import advise

    default = surveyed.plan.toolchain.nvrtc
    other = f" --cuda {release}" if release and default and release != default.version.release else ""
    facts: dict[str, object] = {"consumer": "cujitfix", "part": kind}
    if release and not PARTS[kind].wheel(release.major):
        facts["conda"] = str(release)
    summary = f"{what}{f' of CUDA {release}' if release else ''} is not on this machine."
    finding = Finding(PARTS[kind].missing_code, summary, f"Run `cujitfix fix --add {added}{other}`.", facts)
    return ToolchainError(advise([finding], surveyed))


def built_home(inventory: Inventory, release: Version, nvrtc: Copy | None) -> str:
    from cujitfix.activation import homes
    from cujitfix.resolver.toolkits import home_of

    try:
        return homes.build(home_of(inventory, release, nvrtc))
    except OSError as error:
        summary = f"The toolkit's folder cannot be built: {error}."
        raise ToolchainError(
            [Finding("store-unusable", summary, "Set CUJITFIX_HOME to a folder of yours.", {})]
        ) from None


class WithParts:
    """A toolchain's way to the rest of its CUDA release."""

    nvrtc: Copy
    surveyed: Survey

    @property
    def include_dirs(self) -> list[str]:
        """The folders of CUDA's own headers for this release, as far as they are on the disk."""
        from cujitfix.resolver.toolkits import toolkit_of

        inventory = look_for(self.surveyed, (*HEADERS, *WITH_DEVICE_HEADERS))
        folders = []
        for copy in headers_for(inventory, self.nvrtc.version, self.nvrtc).values():
            nested = os.path.join(copy.folder, "cccl")
            folders += [copy.folder, nested] if copy.kind == CCCL and copy.path.startswith(nested) else [copy.folder]
        toolkit = toolkit_of(inventory, self.nvrtc.version.release, self.nvrtc) if folders else {}
        for copy in filter(None, map(toolkit.get, WITH_DEVICE_HEADERS)):
            folder = copy.header_folder
            if any(name.startswith(PARTS[copy.kind].companions) for name in names_in(folder)):
                folders += [] if any(os.path.samefile(folder, other) for other in folders) else [folder]
        return [host.compilers_path(folder) for folder in dict.fromkeys(folders)]

    def locate(self, part: str) -> str:
        """The path of a part that fits this toolchain, such as "ptxas" or "libdevice". For headers, their folder.

        Raises ToolchainError, with the command that gets it.
        """
        from cujitfix.resolver.toolkits import toolkit_of

        name = HEADERS[0] if part == "headers" else part
        if not isinstance(name, str) or name not in PARTS:
            raise arguments.refuse(
                f"part is {part!r:.80}, which is no part of CUDA.", f"Name one of: {', '.join(PARTS)}."
            )
        if name == NVCC:  # it works only among the others
            return os.path.join(self.cuda_home(), "bin", PARTS[NVCC].files[0])
        release = self.nvrtc.version.release
        if copy := toolkit_of(look_for(self.surveyed, (name,)), release, self.nvrtc).get(name):
            return copy.folder if name in HEADERS else copy.path
        added = next((group for group in reversed(GROUPS) if name in GROUPS[group] and group != NVCC), name)
        raise missing(self.surveyed, PARTS[name].title, name, release, added)

    def cuda_home(self) -> str:
        """A complete toolkit of this release, made of links. Raises ToolchainError, with the command that gets one."""
        from cujitfix.resolver.toolkits import toolkit_of

        inventory, release = look_for(self.surveyed, tuple(PARTS)), self.nvrtc.version.release
        if not set(WITH_NVCC) <= set(toolkit_of(inventory, release)):
            raise missing(self.surveyed, "A complete toolkit", NVCC, release, NVCC)
        return built_home(inventory, release, self.nvrtc)
