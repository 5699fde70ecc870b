"""No plan breaks a rule that must hold, and a valid pair is found whenever there is one."""

from hypothesis import given
from hypothesis import strategies as st

from cujitfix.catalog import routes
from cujitfix.catalog.rows import PATHFINDER, PROBING, Consumer, PairUse
from cujitfix.inventory.model import Copy, Driver, Gpu, Inventory
from cujitfix.releases import RELEASES, Version, archs_of
from cujitfix.resolver import reasons, resolve, resolve_private
from cujitfix.resolver.plan import Request, Steer

releases = st.sampled_from([*list(RELEASES)[1::2], Version((12, 4)), Version((13, 9)), Version((14, 0))])
ways = st.sampled_from([routes.WHEEL, routes.SITE, routes.CONDA, routes.LIBRARY_PATH, routes.SYSTEM, routes.TOOLKIT])
rarely = st.sampled_from([False] * 5 + [True])


def consumer(name, major=None, compiles=True, **pair):
    return Consumer(name, major=major, pair=PairUse(compiles=compiles, **pair))


CONSUMERS = [
    consumer("torch", major=12, search=(routes.WHEEL,)),
    consumer("torch13", major=13, search=(routes.WHEEL,)),
    consumer("cupy13", major=12, falls_back_to_ptx=True),
    consumer("cupy14", finds=PATHFINDER, major=12, search=(routes.SITE,), falls_back_to_ptx=True),
    consumer("numba", finds=PATHFINDER, links=True, search=(routes.SITE,)),
    consumer("core", finds=PATHFINDER, links=True, optional=True),
    consumer("madrona", finds=PROBING, links=True, linker_symbols=Version((12, 4)), binary="mgr.so"),
    consumer("cusparse", major=12, compiles=False, linker_symbols=Version((12, 8))),
]


@st.composite
def inventories(draw, consumers=True, loaded=True):
    copies, taken = [], set()
    for index in range(draw(st.integers(0, 8))):
        kind, version = draw(st.sampled_from(["nvrtc", "nvjitlink"])), draw(releases)
        if kind == "nvjitlink" and version.major < 12:
            continue
        is_loaded = loaded and draw(rarely) and (kind, version.major) not in taken
        taken |= {(kind, version.major)} if is_loaded else set()
        defect = "is truncated" if draw(rarely) and not is_loaded else None
        copies.append(Copy(kind, version, f"/{index}/{kind}", "test", ((draw(ways), index),), defect, is_loaded))
        if kind == "nvrtc" and not draw(rarely):
            copies.append(Copy("builtins", version, f"/{index}/builtins", "test"))
    return Inventory(
        copies=tuple(copies),
        consumers=tuple(draw(st.lists(st.sampled_from(CONSUMERS), max_size=3, unique=True))) if consumers else (),
        driver=draw(st.none() | releases.map(lambda version: Driver(version, None, "test"))),
        gpus=tuple(map(Gpu, draw(st.lists(st.sampled_from([61, 75, 89, 120, 121]), max_size=2)))),
    )


def can_compile(inventory, nvrtc):
    has_builtins = any(copy.version == nvrtc.version for copy in inventory.of("builtins"))
    return not nvrtc.defect and has_builtins and inventory.runs(nvrtc.version.major)


def is_valid(inventory, nvrtc, linker):
    needs = [
        c.pair.linker_symbols
        for c in inventory.consumers
        if c.pair.linker_symbols and c.pair.linker_symbols.major == nvrtc.version.major
    ]
    return (
        can_compile(inventory, nvrtc)
        and all(gpu.arch in archs_of(nvrtc.version) for gpu in inventory.gpus)
        and not linker.defect
        and linker.version.major == nvrtc.version.major
        and all(linker.version >= need for need in (nvrtc.version, *needs))
    )


def valid_pairs(inventory):
    return [(c, k) for c in inventory.of("nvrtc") for k in inventory.of("nvjitlink") if is_valid(inventory, c, k)]


@given(inventories())
def test_no_plan_breaks_a_rule(inventory):
    plan = resolve(inventory, Request())
    sonames = [(copy.kind, copy.version.major) for copy in plan.preloads if copy.kind != "builtins"]
    assert len(sonames) == len(set(sonames))
    for copy in plan.preloads:
        assert not copy.defect and inventory.runs(copy.version.major)
        assert copy.loaded or not any(other.loaded for other in inventory.of(copy.kind, copy.version.major))
        if copy.kind == "nvrtc":
            earlier = plan.preloads[: plan.preloads.index(copy)]
            assert any(other.kind == "builtins" and other.version == copy.version for other in earlier)
    for consumer, nvrtc, linker, faults in plan.outcomes:
        bridged = any(bridge.consumer == consumer for bridge in plan.bridges)
        if not faults and nvrtc and linker and consumer.pair.links and (inventory.driver or not consumer.pair.optional):
            assert linker.version >= nvrtc.version
        if not faults and linker and consumer.pair.linker_symbols and not bridged:
            assert linker.version >= consumer.pair.linker_symbols
        if not faults and consumer.pair.compiles and not consumer.pair.optional and inventory.driver:
            assert nvrtc and nvrtc.version.major == consumer.major
            assert consumer.pair.falls_back_to_ptx or all(gpu.arch in archs_of(nvrtc.version) for gpu in inventory.gpus)
    compilers = [copy.version.major for copy in plan.preloads if copy.kind == "nvrtc"]
    for index, action in enumerate(plan.actions):
        if isinstance(action, Steer):
            assert [copy.version.major for copy in plan.preloads[:index] if copy.kind == "nvrtc"] == compilers[:1]
    default = plan.toolchain
    if not default.first_fault and default.nvjitlink:
        assert is_valid(inventory, default.nvrtc, default.nvjitlink)
    assert all(reason for _, reason in reasons(inventory, plan))
    assert plan == resolve(inventory, Request())


@given(inventories(consumers=False))
def test_importing_finds_a_valid_pair_whenever_one_exists(inventory):
    plan = resolve(inventory, Request())
    assert bool(valid_pairs(inventory)) == (not plan.toolchain.first_fault and plan.toolchain.nvjitlink is not None)
    assert not plan.faults


@given(inventories(), st.none() | st.sampled_from([12, 13]), st.none() | releases)
def test_a_request_is_met_whenever_it_can_be(inventory, major, minimum):
    pin = resolve_private(inventory, Request(cuda=major and Version((major,)), min_version=minimum))
    fitting = [
        c for c, _ in valid_pairs(inventory) if major in (None, c.version.major) and c.version >= (minimum or ())
    ]
    assert bool(fitting) == (not pin.first_fault and pin.nvjitlink is not None)
    if fitting:
        assert pin.nvrtc._replace(loaded=False) in [copy._replace(loaded=False) for copy in fitting]
        assert pin.major == max(copy.version.major for copy in fitting)


@given(inventories(consumers=False, loaded=False), st.sampled_from(CONSUMERS[:4]))
def test_a_consumer_keeps_its_own_nvrtc_if_it_is_sound(inventory, consumer):
    own = [copy for copy in inventory.of("nvrtc", consumer.major) if copy.reached_by(*consumer.pair.search)]
    if (
        len(own) == 1
        and can_compile(inventory, own[0])
        and all(g.arch in archs_of(own[0].version) for g in inventory.gpus)
    ):
        plan = resolve(inventory._replace(consumers=(consumer,)), Request())
        assert plan.outcomes[0].nvrtc == own[0]  # by a preload, or by itself if that would displace another's copy
        assert set(plan.preloads) & set(inventory.of("nvrtc", consumer.major)) <= {own[0]}
