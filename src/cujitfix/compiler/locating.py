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
from cujitfix.remedies import Fetch
from cujitfix.resolver.supply.headers import headers_for
from cujitfix.resolver.supply.toolkits import linked_toolkit, toolkit_of
from cujitfix.resolver.survey import Survey
from cujitfix.system import host
from cujitfix.system.common import names_in


def look_for(surveyed: Survey, names: tuple[str, ...]) -> Inventory:
    """Afresh: `fix` may have run since."""
    inventory = without_parts(surveyed.inventory)._replace(holdings=store.holdings())
    return with_parts(inventory, surveyed.settings, names)


def refusal(finding: Finding) -> ToolchainError:
    from cujitfix.repair.advice import finished

    return ToolchainError([finished(finding)])


def missing(surveyed: Survey, what: str, kind: str, release: Version | None, added: str) -> ToolchainError:
    from cujitfix.repair.advice import advise

    default, fetch = surveyed.plan.toolchain.nvrtc, Fetch(add=(added,))
    if release and default and release != default.version.release:
        fetch = fetch._replace(cuda=str(release))
    summary = f"{what}{f' of CUDA {release}' if release else ''} is not on this machine."
    finding = Finding(
        PARTS[kind].missing_code, summary, facts={"consumer": "cujitfix", "part": kind}, remedies=(fetch,)
    )
    return ToolchainError(advise([finding], surveyed))


def built_toolkit(inventory: Inventory, release: Version, nvrtc: Copy | None) -> str:
    from cujitfix.toolkit import links

    try:
        return links.build(linked_toolkit(inventory, release, nvrtc))
    except OSError as error:
        summary = f"The toolkit's folder cannot be built: {error}."
        raise ToolchainError(
            [Finding("store-unusable", summary, "Set CUJITFIX_HOME to a folder of yours.", {})]
        ) from None


def include_dirs(surveyed: Survey, nvrtc: Copy) -> list[str]:
    inventory = look_for(surveyed, (*HEADERS, *WITH_DEVICE_HEADERS))
    folders = []
    for copy in headers_for(inventory, nvrtc.version, nvrtc).values():
        nested = os.path.join(copy.folder, "cccl")
        folders += [copy.folder, nested] if copy.kind == CCCL and copy.path.startswith(nested) else [copy.folder]
    toolkit = toolkit_of(inventory, nvrtc.version.release, nvrtc) if folders else {}
    for copy in filter(None, map(toolkit.get, WITH_DEVICE_HEADERS)):
        folder = copy.header_folder
        if any(name.startswith(PARTS[copy.kind].companions) for name in names_in(folder)):
            folders += [] if any(os.path.samefile(folder, other) for other in folders) else [folder]
    return [host.compilers_path(folder) for folder in dict.fromkeys(folders)]


def locate(surveyed: Survey, nvrtc: Copy, part: str) -> str:
    name = HEADERS[0] if part == "headers" else part
    if not isinstance(name, str) or name not in PARTS:
        raise arguments.refuse(f"part is {part!r:.80}, which is no part of CUDA.", f"Name one of: {', '.join(PARTS)}.")
    if name == NVCC:  # it works only among the others
        return os.path.join(complete_toolkit(surveyed, nvrtc), "bin", PARTS[NVCC].files[0])
    release = nvrtc.version.release
    if copy := toolkit_of(look_for(surveyed, (name,)), release, nvrtc).get(name):
        return copy.folder if name in HEADERS else copy.path
    added = next((group for group in reversed(GROUPS) if name in GROUPS[group] and group != NVCC), name)
    raise missing(surveyed, PARTS[name].title, name, release, added)


def complete_toolkit(surveyed: Survey, nvrtc: Copy) -> str:
    inventory, release = look_for(surveyed, tuple(PARTS)), nvrtc.version.release
    if not set(WITH_NVCC) <= set(toolkit_of(inventory, release)):
        raise missing(surveyed, "A complete toolkit", NVCC, release, NVCC)
    return built_toolkit(inventory, release, nvrtc)
