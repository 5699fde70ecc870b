"""All that was found and decided, for the settings in force."""

import sys

from cujitfix.findings import ERROR, Finding
from cujitfix.inventory.model import Inventory
from cujitfix.records import Record
from cujitfix.resolver import faults
from cujitfix.resolver.plan import Plan, Request
from cujitfix.settings import Settings
from cujitfix.system import HAS_CUDA


class Survey(Record):
    settings: Settings
    inventory: Inventory
    request: Request
    plan: Plan
    failures: tuple[Finding, ...] = ()  # those of the plan's faults that only carrying it out has shown

    @property
    def obstacle(self) -> Finding | None:
        """What rules out any toolchain: a nonsensical setting, or a system without CUDA."""
        bad_setting = next((problem for problem in self.settings.problems if problem.severity == ERROR), None)
        return bad_setting or (None if HAS_CUDA else faults.no_cuda_here(sys.platform))


def request_of(settings: Settings) -> Request:
    sources = [f"{settings.cuda_source}{settings.cuda}"] * bool(settings.cuda) + ["CUJITFIX_ROOT"] * bool(settings.root)
    return Request(settings.cuda, settings.root, source=" and ".join(sources))
