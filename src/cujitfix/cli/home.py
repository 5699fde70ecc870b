"""`cujitfix home`."""

import argparse

from cujitfix.activation.planning import survey
from cujitfix.catalog.parts import NVCC, PARTS, WITH_NVCC
from cujitfix.compiler.locating import built_toolkit, look_for, missing, refusal
from cujitfix.inventory import with_gpus
from cujitfix.repair.additions import toolkit_fit
from cujitfix.settings import read_settings


def run(arguments: argparse.Namespace) -> int:
    surveyed = survey(read_settings())
    if surveyed.obstacle:
        raise refusal(surveyed.obstacle)
    inventory = with_gpus(look_for(surveyed, tuple(PARTS)), exact=False)
    fit = toolkit_fit(inventory, surveyed.plan, WITH_NVCC)
    release, lacking = fit.choose()
    if release is None or lacking:
        raise missing(surveyed, "A complete toolkit", NVCC, release, NVCC)
    print(built_toolkit(inventory, release, fit.nvrtc))  # for a shell to read, so nothing in it is hidden or escaped
    return 0
