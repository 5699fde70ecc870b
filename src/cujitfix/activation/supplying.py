"""Carries out what the plan has for just before a module is imported."""

import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType

from cujitfix.activation import loader
from cujitfix.activation.variables import ImportVariables, keep_for_good, set_for_good
from cujitfix.catalog.parts import PAIR, PARTS
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.findings import ERROR, Finding
from cujitfix.inventory import with_parts
from cujitfix.inventory.in_process import with_loaded
from cujitfix.inventory.needs import with_needs
from cujitfix.remedies import UnsetVariable
from cujitfix.resolver.faults import came_first
from cujitfix.resolver.plan import Action, LinkedToolkit, Preload, Supply, Variable
from cujitfix.resolver.supply.deciding import supplies_for
from cujitfix.resolver.survey import Survey

_MAX_ATTEMPTS = 8


def _is_importing(module: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame is not None


def load_held_back(surveyed: Survey, module: str) -> None:
    """The NVRTC and nvJitLink that have waited for this module."""
    waiting = [action for action in surveyed.plan.actions if isinstance(action, Preload) and action.before == module]
    try:
        for action in waiting:
            loader.carry_out(action)
    except loader.LoadFailure:
        pass  # another package's copy has come in since


def _decide(surveyed: Survey, needs: Sequence[tuple[Consumer, Need]], defects: dict[str, str]) -> tuple[Supply, ...]:
    settings, inventory = surveyed.settings, surveyed.inventory
    pair = with_loaded([copy for copy in inventory.copies if copy.kind in PAIR], PAIR)
    inventory = with_needs(inventory._replace(copies=tuple(pair)), settings, needs).with_defects(defects)
    supplies = supplies_for(inventory, surveyed.plan)
    if any(
        isinstance(action, Variable) and isinstance(action.value, LinkedToolkit)
        for each in supplies
        for action in each.actions
    ):
        # Only now is it worth looking for all that a linked toolkit can hold.
        inventory = with_parts(inventory, settings, PARTS).with_defects(defects)
        supplies = supplies_for(inventory, surveyed.plan)
    return supplies


class Delivery:
    """`begin` acts. `end` takes back the variables that were only for the import."""

    def __init__(self, surveyed: Survey, defects: dict[str, str], trace: Callable[[str], None]) -> None:
        self._surveyed, self._defects, self._trace = surveyed, defects, trace
        self._variables: ImportVariables | None = None
        self._to_settle: list[tuple[Supply, Callable[[], object], str]] = []
        self.supplies: tuple[Supply, ...] = ()
        self.too_late: list[Finding] = []

    def _set(self, supply: Supply, action: Variable) -> None:
        value, setting = action.value, action.setting
        if isinstance(value, LinkedToolkit):
            from cujitfix.toolkit import links

            value = links.build(value)
            root = self._surveyed.inventory.first_root(supply.need.roots)
            if root and root[0] in supply.consumer.pair.search:
                links.keep_libraries_of(root[1])
        if setting.settle:
            self._to_settle.append((supply, setting.settle, value or ""))
        for name in setting.names:
            before = os.environ.get(name, "") if setting.joiner else ""
            text = value and setting.joiner.join(filter(None, (before, setting.form.format(value))))
            if setting.lasting or self._variables is None:
                set_for_good(name, text)
            else:
                self._variables.set(name, text)

    def _act(self, supply: Supply, action: Action) -> None:
        self._trace(f"before {action.before or 'anything'}, {action}: {action.reason}")
        if isinstance(action, Variable):
            self._set(supply, action)
        else:
            loader.carry_out(action)

    def begin(self, needs: Sequence[tuple[Consumer, Need]]) -> None:
        """A copy that fails to load is passed over for the next best."""
        needs = [
            (consumer, need) for consumer, need in needs if not need.imported_by or _is_importing(need.imported_by)
        ]
        if any(need.setting.names for _, need in needs):
            self._variables = ImportVariables()
        for _ in range(_MAX_ATTEMPTS if needs else 0):
            self.supplies = _decide(self._surveyed, needs, self._defects)
            steps = [(supply, action) for supply in self.supplies for action in supply.actions]
            taken: set[str] = set()
            try:
                # Libraries first, since a failure to load starts this again. The first need to set a variable has it.
                for supply, action in sorted(
                    steps, key=lambda step: (isinstance(step[1], Variable), getattr(step[1], "value", "") is None)
                ):
                    names = action.setting.names if isinstance(action, Variable) else ()
                    if taken.isdisjoint(names):
                        taken.update(names)
                        self._act(supply, action)
            except loader.LoadFailure as failure:
                self._defects[failure.copy.path] = failure.defect or "failed to load"
            else:
                break
        for supply in self.supplies:
            if supply.need.setting.lasting and not (supply.actions or supply.findings):
                for name in supply.need.setting.names:
                    keep_for_good(name)

    @property
    def has_end(self) -> bool:
        return bool(self._variables)

    def end(self) -> None:
        for supply, settle, value in self._to_settle:
            try:
                answer = repr(settle())
            except Exception:
                continue  # its import has failed, or it reads the variable in another way
            if repr(value)[1:-1] not in answer:
                self.too_late.append(came_first(supply.consumer))
        if self._variables is not None:
            self._variables.release()
            self._variables = None

    @property
    def faults(self) -> list[Finding]:
        """What is known to fail, or at least one feature of it."""
        found = (finding for supply in self.supplies for finding in supply.findings)
        return [finding for finding in found if finding.severity == ERROR or finding.feature]

    @property
    def complaints(self) -> list[Finding]:
        """Other faults wait to be explained until they strike: the program may never use the GPU."""
        return [
            finding
            for supply in self.supplies
            for finding in supply.findings
            if finding.severity == ERROR
            and (supply.need.aborts or any(isinstance(each, UnsetVariable) for each in finding.remedies))
        ]
