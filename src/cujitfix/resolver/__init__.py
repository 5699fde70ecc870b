"""A pure function from an inventory and a request to a plan. docs/development/choosing.md states the rules."""

from collections.abc import Sequence

from cujitfix.catalog.parts import NVJITLINK, NVRTC
from cujitfix.catalog.rows import Consumer
from cujitfix.findings import Finding, distinct
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.pair import majors
from cujitfix.resolver.pair.choice import choose, choose_any, nvvm_in_use, soundness
from cujitfix.resolver.pair.outcomes import judge
from cujitfix.resolver.pair.preloads import plan_preloads
from cujitfix.resolver.plan import CHOSEN, Pair, Plan, Preload, Request


def as_if_nothing_loaded(inventory: Inventory) -> Inventory:
    return inventory._replace(copies=tuple(copy._replace(loaded=False) for copy in inventory.copies))


def resolve_private(inventory: Inventory, request: Request) -> Pair:
    """A pair that is opened by full path, so what is loaded does not stand in its way."""
    return choose_any(as_if_nothing_loaded(inventory), request)


def _pair_for_pathfinder(inventory: Inventory, consumers: Sequence[Consumer], pair: Pair, free: bool) -> Pair:
    """They get a later major's linker if libNVVM is of that major, or if they find it and their own does not fit."""
    nvvm = nvvm_in_use(inventory, consumers)
    if nvvm and nvvm.version.major > pair.major:
        users = [consumer.with_pair(compiles=False) for consumer in consumers if consumer.pair.uses_nvvm]
        return pair._replace(
            nvjitlink=choose(inventory, nvvm.version.major, users, Request()).nvjitlink or pair.nvjitlink
        )
    found = unaided.usable_linker_through_pathfinder(inventory) if free and pair.link_fault else None
    if found and found.version.major > pair.major:
        return pair._replace(nvjitlink=found)
    return pair


def _plan(inventory: Inventory, request: Request) -> Plan:
    best_alone = choose_any(inventory, request)
    if request.is_forced and best_alone.fault:
        return Plan(best_alone, faults=(best_alone.fault,), pairs=(best_alone,))
    forced = best_alone.major if request.is_forced else None
    consumers, pathfinder_major = majors.assign(inventory, forced)
    compiled = {consumer.major for consumer in consumers if consumer.pair.compiles and consumer.major}
    linked = {consumer.pair.linker_symbols.major for consumer in consumers if consumer.pair.linker_symbols}

    def pair_for(major: int) -> Pair:
        return choose(inventory, major, majors.with_a_say(consumers, major), request if major == forced else Request())

    pairs = {major: pair_for(major) for major in filter(None, {*compiled, *linked, pathfinder_major, forced})}
    serving = [pairs[major] for major in compiled or linked if pairs[major].nvrtc]
    if forced:
        default = pairs[forced]
    elif serving:
        default = max(serving, key=lambda pair: (soundness(pair), pair.major))
    else:
        default = pairs[best_alone.major] = best_alone
    pathfinders = (
        _pair_for_pathfinder(inventory, consumers, pairs[pathfinder_major], not request.is_forced)
        if pathfinder_major
        else None
    )

    counted = {(c.name, c.major): c for major in pairs for c in majors.with_a_say(consumers, major) if c.pair.optional}
    judged = [
        judge(inventory, counted.get((consumer.name, consumer.major), consumer), pairs, pathfinders)
        for consumer in consumers
    ]
    outcomes = [outcome for outcome, _ in judged]
    preloads = plan_preloads(inventory, outcomes, pairs, default, pathfinders, free=not request.is_forced)
    return Plan(
        default,
        actions=(*preloads.actions, *(bridge for _, bridge in judged if bridge)),
        outcomes=tuple(preloads.outcomes),
        faults=tuple(distinct(fault for outcome in outcomes for fault in outcome.faults)),
        pairs=tuple(pairs.values()),
        depends_on_gpu=preloads.depends_on_gpu
        or any(pair.depends_on_gpu for pair in pairs.values() if pair is default or pair.major in compiled)
        or (best_alone.depends_on_gpu and majors.pathfinder_depends_on_gpu(inventory, pathfinder_major)),
        carried=tuple(preloads.carried),
    )


def resolve(inventory: Inventory, request: Request) -> Plan:
    plan = _plan(inventory, request)
    loaded = [copy for copy in inventory.copies if copy.loaded and copy.kind in (NVRTC, NVJITLINK)]
    default = plan.toolchain
    if loaded and plan.faults:
        unhindered = _plan(as_if_nothing_loaded(inventory), request)
        unavoidable = {fault.consumer for fault in unhindered.faults}
        culprits = [copy for copy in loaded if copy._replace(loaded=False) not in unhindered.preloads] or loaded

        def blame(fault: Finding) -> Finding:
            return fault if fault.consumer in unavoidable else faults.already_loaded(culprits, fault)

        plan = plan._replace(faults=tuple(map(blame, plan.faults)))
    # compile() and link() are not bound by what is loaded, nor by an NVRTC that only a PTX fallback can use.
    if default.fault or default.arch_fault or (loaded and not all(soundness(default))):
        private = resolve_private(inventory, request)
        if soundness(private) > soundness(default):
            plan = plan._replace(toolchain=private)
    if not inventory.needs:
        return plan
    from cujitfix.resolver.supply.deciding import supplies_for

    supplies = supplies_for(inventory, plan)
    later = (action for supply in supplies for action in supply.actions)
    return plan._replace(actions=(*plan.actions, *later), supplies=supplies)


def reasons(inventory: Inventory, plan: Plan) -> list[tuple[Copy, str]]:
    """Why each NVRTC and nvJitLink won or lost."""
    known = {copy.path: reason for pair in plan.pairs for copy, reason in pair.reasons.items()}
    preloaded = {action.copy.path: action.reason for action in plan.actions if isinstance(action, Preload)}
    private = {copy.path for copy in (plan.toolchain.nvrtc, plan.toolchain.nvjitlink) if copy}
    bridged = {bridge.linker.path: bridge.consumer.name for bridge in plan.bridges}

    def reason(copy: Copy) -> str:
        if copy.defect:
            return f"the file {copy.defect}"
        if copy.path in preloaded:
            return CHOSEN + preloaded[copy.path]
        if copy.path in bridged:
            return f"{CHOSEN}{bridged[copy.path]} is bridged to it"
        if users := [each.consumer.name for each in plan.outcomes if copy in (each.nvrtc, each.nvjitlink)]:
            return f"{CHOSEN}{users[0]} finds it by itself"
        if copy.path in private:
            merit = known.get(copy.path, "").startswith(CHOSEN) and f"{known[copy.path]}, "
            return f"{merit or CHOSEN}for compile() and link() alone"
        text = known.get(copy.path, CHOSEN)
        return f"nothing needs its CUDA {copy.version.major}" if text.startswith(CHOSEN) else text

    return [(copy, reason(copy)) for kind in (NVRTC, NVJITLINK) for copy in inventory.of(kind)]
