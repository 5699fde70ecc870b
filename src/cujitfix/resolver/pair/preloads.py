"""Decides which NVRTC and nvJitLink are loaded, and when.

The first copy of a soname serves the whole process. So one that would only displace a sound copy of another release
is not loaded at the start: it waits for the import of a consumer that it cures, if there is one.
"""

from collections.abc import Mapping, Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC
from cujitfix.catalog.rows import PATHFINDER, PROBING, Consumer, PairUse
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.records import Record
from cujitfix.releases import archs_of
from cujitfix.resolver import unaided
from cujitfix.resolver.pair import majors
from cujitfix.resolver.pair.choice import builtins_for, nvvm_in_use
from cujitfix.resolver.plan import CHOSEN, Action, Outcome, Pair, Preload, Steer
from cujitfix.resolver.rules import linker_fits

# These stand for the packages that have no row: those that open a library by name, and those linked to NVIDIA's wheels.
_ANY_PROGRAM = Consumer("any program")
_UNKNOWN_USERS = (_ANY_PROGRAM, Consumer("any user of a wheel", pair=PairUse(search=(routes.WHEEL,))))
# Other packages import this too, so it does not show that the consumer whose row names it is coming.
_SHARED_MODULE = "cuda.pathfinder"


class _User(Record):
    consumer: Consumer
    finds: Copy | None  # without cujitfix
    needs_cure: bool = False


class Preloads:
    """`actions` in order, and the consumers' `outcomes` once those are carried out."""

    def __init__(self, inventory: Inventory, outcomes: Sequence[Outcome], free: bool) -> None:
        self._inventory, self._free = inventory, free
        self._pathfinder_waits = False  # their pair cannot be loaded at the start
        self._actions: dict[object, Action] = {}
        self.outcomes = list(outcomes)
        self.carried: list[Copy] = []  # not loaded, but they must come before any other copy of their soname
        self.depends_on_gpu = False

    @property
    def actions(self) -> list[Action]:
        return list(self._actions.values())

    def _is_sound(self, copy: Copy | None) -> bool:
        return bool(copy and not copy.defect and (copy.kind != NVRTC or builtins_for(self._inventory, copy)))

    def _needs_cure(self, outcome: Outcome, nvrtc: Copy | None, linker: Copy | None) -> bool:
        consumer, gpus = outcome.consumer, {gpu.arch for gpu in self._inventory.gpus or ()}
        if nvrtc and consumer.pair.falls_back_to_ptx:  # which serves every later GPU
            gpus = {arch for arch in gpus if arch < min(archs_of(nvrtc.version))}
        for found, chosen in ((nvrtc, outcome.nvrtc), (linker, outcome.nvjitlink)):
            if chosen and not (found and self._is_sound(found) and found.version.major == chosen.version.major):
                return True
        if nvrtc and outcome.nvrtc and (gained := archs_of(outcome.nvrtc.version) - archs_of(nvrtc.version)):
            self.depends_on_gpu = True
            if gained & gpus:
                return True
        links = consumer.pair.links or consumer.pair.finds == PATHFINDER
        feeders = (nvrtc, nvvm_in_use(self._inventory, [consumer])) if links else ()
        needed = [consumer.pair.linker_symbols, *(copy.version for copy in feeders if copy)]
        return bool(linker and not all(linker_fits(linker, version) for version in needed if version))

    def _is_incurable(self, outcome: Outcome) -> bool:
        """Whether even the chosen linker is too old for it, so that to force that on others would be in vain."""
        return self._needs_cure(outcome, outcome.nvrtc, outcome.nvjitlink)

    def _users(self, chosen: Copy) -> list[_User]:
        """Those whose copy is still open to choice."""
        if chosen.loaded or not self._free:
            return []
        kind, major, users = chosen.kind, chosen.version.major, []
        for outcome in self.outcomes:
            gets = outcome.nvrtc if kind == NVRTC else outcome.nvjitlink
            if gets and gets.version.major == major:
                nvrtc, linker = unaided.pair_of(self._inventory, outcome)
                found = nvrtc if kind == NVRTC else linker
                # Its trouble may lie with the other library of the pair.
                has_it = found and self._is_sound(found) and found.version.release == chosen.version.release
                keeps_it = has_it or (kind == NVJITLINK and self._is_sound(found) and self._is_incurable(outcome))
                users.append(_User(outcome.consumer, found, not keeps_it and self._needs_cure(outcome, nvrtc, linker)))
        return users + [
            _User(each, unaided.found_in_major(self._inventory, each, kind, major)) for each in _UNKNOWN_USERS
        ]

    def _displaced(self, chosen: Copy, users: Sequence[_User]) -> list[tuple[Consumer, Copy]]:
        return [
            (consumer, copy)
            for consumer, copy, needs_cure in users
            if copy and not needs_cure and self._is_sound(copy) and copy.version.release != chosen.version.release
        ]

    def _suits(self, copy: Copy, users: Sequence[_User]) -> bool:
        """Whether these users would work if this copy came in first."""
        consumers = [user.consumer for user in users]
        for outcome in (outcome for outcome in self.outcomes if outcome.consumer in consumers):
            nvrtc, linker = (copy, outcome.nvjitlink) if copy.kind == NVRTC else (outcome.nvrtc, copy)
            if self._needs_cure(outcome, nvrtc, linker) and not self._is_incurable(outcome):
                return False
        return True

    def _may_break_one(self, linkers: Sequence[tuple[Consumer, Copy]], users: Sequence[_User]) -> bool:
        """Whether a user would fail if another's linker came in first."""
        # A wheel was installed for something, even if that has no row. It stops a binary with newer symbols loading.
        bound = [user for user in users if user.consumer.pair.linker_symbols]
        return not all(
            self._suits(copy, bound if owner in _UNKNOWN_USERS else users)
            for owner, copy in linkers
            if owner != _ANY_PROGRAM
        )

    def _load(self, copy: Copy, reason: str, before: str | None = None) -> None:
        theirs = self._pathfinders_copy(copy.kind) if self._pathfinder_waits else None
        if theirs and theirs.version.major != copy.version.major:
            self._load(theirs, "cuda-pathfinder would otherwise take another major", before)
            if before is None and theirs.version < copy.version:
                self._actions.setdefault((Steer, theirs), Steer((theirs,)))
        # A global copy captures the calls that a package makes to its own: one under another soname, or one that
        # has come in since the start.
        renamed = any(copy.kind in consumer.pair.carries_renamed for consumer in self._inventory.consumers)
        if copy.kind == NVRTC:
            self._load_builtins(copy)
        key = (copy.kind, copy.version.major, before)
        self._actions.setdefault(key, Preload(copy, reason, before, shared=not (renamed or before)))

    def _pathfinders_copy(self, kind: str) -> Copy | None:
        theirs = (outcome for outcome in self.outcomes if outcome.consumer.pair.finds == PATHFINDER)
        return next(filter(None, (each.nvrtc if kind == NVRTC else each.nvjitlink for each in theirs)), None)

    def _load_builtins(self, nvrtc: Copy) -> None:
        """Each release's have a soname of their own, so they displace nothing."""
        if builtins := builtins_for(self._inventory, nvrtc):
            self._actions.setdefault((BUILTINS, builtins.version), Preload(builtins, "NVRTC opens it by name"))

    def _give(self, consumer: Consumer, copy: Copy) -> None:
        for index, outcome in enumerate(self.outcomes):
            if outcome.consumer == consumer and getattr(outcome, copy.kind):
                self.outcomes[index] = outcome._replace(**{copy.kind: copy})  # type: ignore[arg-type]

    def add(self, chosen: Copy, reason: str) -> None:
        users = self._users(chosen)
        displaced = self._displaced(chosen, users)
        if not users or not (displaced or self._pathfinder_waits):
            self._load(chosen, reason)
            return
        cured = [user for user in users if user.needs_cure]
        # An installed package may come after one that is cured, so its copy is the cure if it can be.
        owned = [copy for consumer, copy in displaced if consumer not in _UNKNOWN_USERS]
        is_linker = chosen.kind == NVJITLINK
        if is_linker:  # a newer one has all that an older one has
            owned.sort(key=lambda copy: copy.version, reverse=True)
        cure = next((copy for copy in owned if cured and self._suits(copy, cured)), chosen)
        # Nothing tells when these come.
        unannounced = [user for user in users if not user.consumer.row.modules or user.consumer.pair.finds == PROBING]
        at_start = any(user.needs_cure for user in unannounced)
        if is_linker and (at_start or self._may_break_one(displaced, users)):
            found = [user.finds for user in users if user.finds and self._is_sound(user.finds)]
            newest = max(found, key=lambda copy: copy.version.release, default=chosen)
            is_enough = newest.version.release != chosen.version.release and self._suits(newest, users)
            cure = newest if is_enough else max(chosen, newest, key=lambda copy: copy.version.release)
            at_start = True
        if cure is not chosen:
            reason = "a package finds it without cujitfix"
        for user in users:
            gets = cure if at_start or user.needs_cure else user.finds
            if gets:
                self._give(user.consumer, gets)
            if gets and gets.kind == NVRTC:
                self._load_builtins(gets)
        if at_start:
            self._load(cure, reason)
            return
        for module in (module for user in cured for module in user.consumer.row.modules):
            if module != _SHARED_MODULE or all(copy.version.release == cure.version.release for copy in owned):
                self._load(cure, reason, module)
        self.carried += [cure] if cured else owned[:1]

    def consider_holding(self, pathfinders: Pair, among_majors: bool) -> None:
        """If cuda-pathfinder's pair must wait, so must every other major, which cuda-pathfinder would take instead."""
        consumers = self._inventory.consumers
        followed = any(consumer.pair.finds == PATHFINDER for consumer in consumers)
        for copy in filter(None, (pathfinders.nvrtc, pathfinders.nvjitlink)):
            users = self._users(copy)
            # cuda-pathfinder makes what it loads global, and a renamed copy's package may live on that.
            captures = followed and any(copy.kind in consumer.pair.carries_renamed for consumer in consumers)
            if users and (captures or (among_majors and self._displaced(copy, users))):
                self._pathfinder_waits = True

    def steer(self, pair: Pair) -> None:
        if not self._pathfinder_waits:
            self._actions.setdefault(Steer, Steer(tuple(filter(None, (pair.nvrtc, pair.nvjitlink)))))


def plan_preloads(
    inventory: Inventory,
    outcomes: Sequence[Outcome],
    pairs: Mapping[int, Pair],
    default: Pair,
    pathfinders: Pair | None,
    free: bool,
) -> Preloads:
    """Some cuda-bindings take the first nvJitLink in the global scope, so cuda-pathfinder's pair goes first.

    And cuda-pathfinder takes the newest major that is loaded, so it must be asked before a newer one can come in.
    The choice is `free` unless the user has forced a copy.
    """
    present = {copy.version.major for copy in inventory.copies if copy.kind in (NVRTC, NVJITLINK)}
    preloads, done = Preloads(inventory, outcomes, free), set()
    if pathfinders:
        preloads.consider_holding(pathfinders, among_majors=len(present) > 1)
    for pair in [*filter(None, [pathfinders]), *sorted(pairs.values(), key=lambda pair: -pair.major)]:
        users = majors.with_a_say([outcome.consumer for outcome in outcomes], pair.major)
        is_pathfinders = pathfinders is not None and pair.major == pathfinders.major
        compiles = is_pathfinders or pair is default or any(consumer.pair.compiles for consumer in users)
        for copy in filter(None, (pair.nvrtc if compiles else None, pair.nvjitlink)):
            if (copy.kind, copy.version.major) not in done:
                done.add((copy.kind, copy.version.major))
                preloads.add(copy, pair.reasons.get(copy, "it fits libNVVM").removeprefix(CHOSEN))
        if is_pathfinders and pair.nvrtc and pair.major < max(present):
            preloads.steer(pair)
    return preloads
