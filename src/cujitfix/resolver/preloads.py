"""Decides which NVRTC and nvJitLink are loaded, and when.

The first copy of a soname serves the whole process. So one that would only displace a sound copy of another release
is not loaded at the start: it waits for the import of a consumer that it cures, if there is one.
"""

from collections.abc import Mapping, Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC
from cujitfix.catalog.rows import PATHFINDER, PROBING, Consumer
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.records import Record
from cujitfix.releases import archs_of
from cujitfix.resolver import bare, majors
from cujitfix.resolver.choice import builtins_for, nvvm_in_use
from cujitfix.resolver.plan import CHOSEN, Action, Outcome, Pin, Preload, Steer
from cujitfix.resolver.rules import linker_fits

# Stands for every program that opens a library by its name.
_ANYONE = Consumer("any program", compiles=False)


class _User(Record):
    consumer: Consumer
    finds: Copy | None  # without cujitfix
    needs_cure: bool = False


class Preloads:
    """`actions` in order, and the consumers' `outcomes` once those are carried out."""

    def __init__(self, inventory: Inventory, outcomes: Sequence[Outcome], free: bool) -> None:
        self._inventory, self._free = inventory, free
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
        for found, chosen in ((nvrtc, outcome.nvrtc), (linker, outcome.nvjitlink)):
            if chosen and not (found and self._is_sound(found) and found.version.major == chosen.version.major):
                return True
        if nvrtc and outcome.nvrtc and (gained := archs_of(outcome.nvrtc.version) - archs_of(nvrtc.version)):
            self.depends_on_gpu = True
            if gained & gpus:
                return True
        links = consumer.links or consumer.finds == PATHFINDER
        feeders = (nvrtc, nvvm_in_use(self._inventory, [consumer])) if links else ()
        needed = [consumer.linker_symbols, *(copy.version for copy in feeders if copy)]
        return bool(linker and not all(linker_fits(linker, version) for version in needed if version))

    def _users(self, chosen: Copy) -> list[_User]:
        kind, major, users = chosen.kind, chosen.version.major, []
        for outcome in self.outcomes:
            consumer, gets = outcome.consumer, outcome.nvrtc if kind == NVRTC else outcome.nvjitlink
            if gets and gets.version.major == major:
                nvrtc, linker = bare.pair_of(self._inventory, outcome)
                found = nvrtc if kind == NVRTC else linker
                users.append(_User(consumer, found, self._needs_cure(outcome, nvrtc, linker)))
            elif consumer.carries:
                users.append(_User(consumer, bare.found_in_major(self._inventory, consumer, kind, major)))
        return [*users, _User(_ANYONE, bare.found_in_major(self._inventory, _ANYONE, kind, major))]

    def _breaks_another(self, linker: Copy, users: Sequence[_User]) -> bool:
        """Whether some consumer would fail if this linker came in first."""
        return any(
            not linker_fits(linker, needed)
            for consumer, nvrtc, *_ in self.outcomes
            for needed in (consumer.linker_symbols, nvrtc.version if nvrtc and consumer.links else None)
            if needed and needed.major == linker.version.major and consumer.name in [u.consumer.name for u in users]
        )

    def _load(self, copy: Copy, reason: str, before: str | None = None) -> None:
        # A global copy would capture the calls that a package makes to its own, even under another soname.
        shared = not any(copy.kind in consumer.carries_renamed for consumer in self._inventory.consumers)
        if copy.kind == NVRTC:
            self._load_builtins(copy)
        self._actions.setdefault((copy, before), Preload(copy, reason, before, shared))

    def _load_builtins(self, nvrtc: Copy) -> None:
        """Each release's have a soname of their own, so they displace nothing."""
        if builtins := builtins_for(self._inventory, nvrtc):
            self._actions.setdefault((BUILTINS, builtins.version), Preload(builtins, "NVRTC opens it by name"))

    def _give(self, consumer: Consumer, copy: Copy) -> None:
        for index, outcome in enumerate(self.outcomes):
            if outcome.consumer == consumer and getattr(outcome, copy.kind):
                self.outcomes[index] = outcome._replace(**{copy.kind: copy})  # type: ignore[arg-type]

    def add(self, chosen: Copy, reason: str, at_start: bool) -> None:
        """With `at_start`, some copy must be loaded before any consumer comes."""
        users = self._users(chosen) if self._free and not chosen.loaded else []
        content = [(user, user.finds) for user in users if user.finds and not user.needs_cure]
        displaced = [
            (user, copy)
            for user, copy in content
            if self._is_sound(copy) and copy.version.release != chosen.version.release
        ]
        if not displaced:
            self._load(chosen, reason)
            return
        cured = [user.consumer for user in users if user.needs_cure]
        carried = [copy for user, copy in displaced if copy.reached_by(routes.own(user.consumer.name))]
        if chosen.kind == NVJITLINK and any(
            self._breaks_another(copy, users) for user, copy in displaced if user.consumer is not _ANYONE
        ):
            first = max([chosen, *(copy for _, copy in displaced)], key=lambda copy: copy.version.release)
        elif any(not consumer.modules or consumer.finds == PROBING for consumer in cured):
            first = chosen  # nothing tells when they come
        elif at_start:
            followed = [copy for user, copy in content if user.consumer.finds == PATHFINDER and not cured]
            first = next(iter([*carried, *followed]), chosen)
        else:
            self._hold_back(chosen, reason, cured, content)
            self.carried += carried[:1]
            return
        self._load(first, reason if first is chosen else "a package finds it without cujitfix")
        for user in users:
            self._give(user.consumer, first)

    def _hold_back(
        self, chosen: Copy, reason: str, cured: Sequence[Consumer], content: Sequence[tuple[_User, Copy]]
    ) -> None:
        for user, copy in content:
            self._give(user.consumer, copy)
            if copy.kind == NVRTC:
                self._load_builtins(copy)
        for module in (module for consumer in cured for module in consumer.modules):
            self._load(chosen, reason, module)

    def steer(self, pin: Pin) -> None:
        self._actions.setdefault(Steer, Steer(tuple(filter(None, (pin.nvrtc, pin.nvjitlink)))))


def plan_preloads(
    inventory: Inventory,
    outcomes: Sequence[Outcome],
    pins: Mapping[int, Pin],
    default: Pin,
    follower: Pin | None,
    free: bool,
) -> Preloads:
    """Some cuda-bindings take the first nvJitLink in the global scope, so the followers' pair goes first.

    And cuda-pathfinder takes the newest major that is loaded, so it must be asked before a newer one can come in.
    The choice is `free` unless the user has pinned a copy.
    """
    present = {copy.version.major for copy in inventory.copies if copy.kind in (NVRTC, NVJITLINK)}
    preloads, done = Preloads(inventory, outcomes, free), set()
    for pin in [*filter(None, [follower]), *sorted(pins.values(), key=lambda pin: -pin.major)]:
        users = majors.with_a_say([outcome.consumer for outcome in outcomes], pin.major)
        follows = follower is not None and pin.major == follower.major
        compiles = follows or pin is default or any(consumer.compiles for consumer in users)
        for copy in filter(None, (pin.nvrtc if compiles else None, pin.nvjitlink)):
            if copy not in done:
                done.add(copy)
                reason = pin.reasons.get(copy, "it fits libNVVM").removeprefix(CHOSEN)
                preloads.add(copy, reason, at_start=follows and len(present) > 1)
        if follows and pin.nvrtc and pin.major < max(present):
            preloads.steer(pin)
    return preloads
