"""Chooses the toolkit for a build from source."""

from collections.abc import Sequence
from typing import NamedTuple

from cujitfix.catalog import routes, usual
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.layouts import is_linked_toolkit
from cujitfix.catalog.parts import NVCC, PARTS, WITH_NVCC
from cujitfix.catalog.rows import KNOWS_GPU, PLAIN_INCLUDE, Consumer
from cujitfix.inventory.model import Inventory
from cujitfix.releases import Version
from cujitfix.resolver import unaided
from cujitfix.resolver.plan import Plan
from cujitfix.resolver.supply.libraries import download_for
from cujitfix.resolver.supply.toolkits import Fit, toolkit_of


class ToolkitChoice(NamedTuple):
    release: Version | None  # None if none suits
    users: str = ""  # the user's own toolkit, if it is kept
    passed_over: str = ""  # why it is not
    lacking: tuple[Download, ...] = ()


def base_of(inventory: Inventory) -> Consumer | None:
    """The package that extensions are built against, whose CUDA they must share."""
    return next((consumer for consumer in inventory.consumers if consumer.row.base), None)


def fit_for_builds(inventory: Inventory, plan: Plan) -> Fit:
    consumer = base_of(inventory) or Consumer("the build", major=plan.toolchain.major if plan.toolchain.nvrtc else None)
    fit = Fit(inventory, plan, consumer, usual.nvcc("", rules=(KNOWS_GPU, PLAIN_INCLUDE)))
    if not fit.releases() and not consumer.row.base:  # that NVRTC's major has dropped the GPU
        return Fit(inventory, plan, consumer._replace(major=None), fit.need)
    return fit


def _users(fit: Fit, more: Sequence[str]) -> ToolkitChoice:
    inventory = fit.inventory._replace(
        roots=tuple(root for root in fit.inventory.roots if not is_linked_toolkit(root[1]))
    )
    if (root := inventory.first_root(fit.need.roots)) is None:
        return ToolkitChoice(None)
    nvcc, base = fit.found(inventory, NVCC)[0], base_of(inventory)
    absent = [name for name in more if not unaided.first_by_route(inventory.of(name), [root[0]])]
    if nvcc and base and nvcc.version.major not in (0, base.major):
        why = f"it is CUDA {nvcc.version.release}, and {base} is for CUDA {base.major}"
    elif trouble := fit.trouble(inventory):
        why = f"a build {trouble.what}"
    elif absent:
        why = f"it lacks {PARTS[absent[0]].title}"
    else:
        return ToolkitChoice(nvcc.version.release if nvcc else None, users=root[1])
    named = f", which {root[0]} names" if root[0] in routes.VARIABLES else ""
    return ToolkitChoice(None, passed_over=f"Passing over {root[1]}{named}: {why}.")


def choose_toolkit(inventory: Inventory, plan: Plan, more: Sequence[str] = ()) -> ToolkitChoice:
    """`more` are the parts that it must have besides nvcc's."""
    fit = fit_for_builds(inventory, plan)
    if (users := _users(fit, more)).users:
        return users
    release, lacking = fit.choose()
    if release is None:
        return users
    here, wanted = toolkit_of(inventory, release), [name for name in more if name not in WITH_NVCC]
    for name in wanted:  # which grows
        wanted += [other for other in PARTS[name].links_to if other not in wanted]
        if name not in here and PARTS[name].wheel(release.major) and PARTS[name].files:
            soname = PARTS[name].soname(release) if PARTS[name].is_library else ""
            lacking.append(
                download_for(inventory, name, soname, release.major) if PARTS[name].numbers else Download(name, release)
            )
    return ToolkitChoice(release, passed_over=users.passed_over, lacking=tuple(lacking))
