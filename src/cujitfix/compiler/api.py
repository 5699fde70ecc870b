"""Hands out toolchains: the process's default, and private ones for requests that it cannot meet."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, overload

from cujitfix import activation
from cujitfix.activation import loader
from cujitfix.activation.planning import survey
from cujitfix.catalog.parts import NVRTC
from cujitfix.catalog.rows import PROBING
from cujitfix.compiler import arguments
from cujitfix.compiler.code import DEFAULT_NAME, BatchJob, Code, Language, LinkInput, LinkOutput, Output, Source
from cujitfix.compiler.locating import refusal
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.toolchain import Toolchain
from cujitfix.errors import CujitError, ToolchainError
from cujitfix.findings import Finding
from cujitfix.inventory import with_gpus
from cujitfix.releases import Version, archs_of
from cujitfix.resolver import resolve_private
from cujitfix.resolver.pair.choice import soundness, wanted_archs
from cujitfix.resolver.plan import Bridge, Pair, Request
from cujitfix.resolver.survey import Survey
from cujitfix.settings import read_settings
from cujitfix.system.locking import process_lock

_default: Toolchain | None = None
_by_request: dict[Request, Toolchain] = {}
_by_files: dict[tuple[str, ...], Toolchain] = {}


def _refuse(fault: Finding, surveyed: Survey) -> ToolchainError:
    from cujitfix.repair.advice import advise

    return ToolchainError(advise([fault, *surveyed.inventory.problems], surveyed))


def _follow_with_bridges(pair: Pair) -> None:
    """Opening a newer major makes it findable, so a consumer that probes may now compile with it."""
    active = activation.active_survey()
    for outcome in active.plan.outcomes if active and pair.nvjitlink else ():
        if outcome.consumer.pair.finds == PROBING and pair.nvjitlink and pair.major > (outcome.consumer.major or 0):
            try:
                loader.build_bridge(Bridge(outcome.consumer, pair.nvjitlink))
            except OSError:
                pass  # its library cannot be loaded, so it will not compile either


def _keep_carried_copies() -> None:
    """Even a private copy takes its soname if it is the first, so packages' own go in before it."""
    active = activation.active_survey()
    for copy in active.plan.carried if active else ():
        if copy.path not in activation.defects:
            loader.open_copy(copy)


def _open(surveyed: Survey, choose: Callable[[Survey], tuple[Survey, Pair]]) -> Toolchain:
    """Open what `choose` picks, passing over copies that fail to load."""
    while True:
        if surveyed.obstacle:
            raise refusal(surveyed.obstacle)
        surveyed, pair = choose(surveyed)
        files = tuple(copy.path for copy in (pair.nvrtc, pair.nvjitlink) if copy)
        try:
            if files not in _by_files:
                _keep_carried_copies()
                toolchain = Toolchain(OpenPair(pair, surveyed))
                _follow_with_bridges(pair)
                _by_files[files] = toolchain
            return _by_files[files]
        except loader.LoadFailure as failure:
            activation.defects[failure.copy.path] = failure.defect or "failed to load"
            surveyed = survey(surveyed.settings, activation.defects)


def _preloaded(surveyed: Survey) -> tuple[Survey, Pair]:
    if fault := surveyed.plan.toolchain.fault:
        raise _refuse(fault, surveyed)
    pair, inventory = surveyed.plan.toolchain, surveyed.inventory
    if pair.nvrtc and len({copy.version.release for copy in inventory.of(NVRTC)}) > 1:
        # Importing asks about the GPU only for the preload's sake, and another major may be the one that knows it.
        inventory = with_gpus(inventory, exact=False)
        if not archs_of(pair.nvrtc.version).issuperset(wanted_archs(inventory, surveyed.request)):
            private = resolve_private(inventory, surveyed.request)
            pair = pair if private.fault or private.arch_fault else private
    return surveyed, pair


def _fresh_survey() -> Survey:
    return survey(read_settings(), activation.defects)


def default_toolchain() -> Toolchain:
    global _default
    if _default is None:
        with process_lock:
            active = activation.active_survey()
            # Importing may have found nothing, and something been installed since.
            usable = active and not active.obstacle and not active.plan.toolchain.fault
            _default = _default or _open(active if active and usable else _fresh_survey(), _preloaded)
    return _default


def _meets(pair: Pair, request: Request, archs: list[int]) -> bool:
    version = pair.nvrtc.version if pair.nvrtc else None
    return bool(
        version
        and not pair.link_fault
        and version.within(request.cuda or Version())
        and version >= (request.min_version or ())
        and archs_of(version).issuperset(archs)
    )


def _for_request(asked: Request, surveyed: Survey) -> tuple[Survey, Pair]:
    setting = surveyed.request
    if asked.cuda and setting.cuda and asked.cuda.major != setting.cuda.major:
        summary = f"CUDA {asked.cuda} was asked for, but {setting.source} allows no other."
        raise ToolchainError([Finding("library-not-found", summary, "Unset CUJITFIX_CUDA.", {"library": "nvrtc"})])
    request = asked._replace(
        cuda=setting.cuda or asked.cuda,
        root=setting.root,
        source=" and ".join(filter(None, (setting.source, asked.source))),
    )
    inventory = surveyed.inventory if asked.arch else with_gpus(surveyed.inventory, exact=False)
    surveyed = surveyed._replace(inventory=inventory, request=request)
    default = _default._pair.pair if _default else (activation.active_survey() or surveyed).plan.toolchain
    private = resolve_private(inventory, request)
    intact = not any(
        copy and copy.path in activation.defects for copy in (default.nvrtc, default.builtins, default.nvjitlink)
    )
    meets = intact and _meets(default, request, wanted_archs(inventory, request))
    if meets and (default.nvjitlink or not all(soundness(private))):
        return surveyed, default
    if private.first_fault:
        raise _refuse(private.first_fault, surveyed)
    return surveyed, private


def ensure_toolchain(*, cuda: int | None = None, min_version: str | None = None, arch: object = None) -> Toolchain:
    """An NVRTC and nvJitLink that fit each other, the driver, the GPU and the installed packages.

    `cuda` is a major, such as 12, and `min_version` a version, such as "12.8". `arch` stands in for the visible
    GPUs, here and in the toolchain's compiles. This gives the default toolchain's libraries if they fit, and else
    private ones. Raises ToolchainError.
    """
    given = {"cuda": cuda, "min_version": min_version, "arch": arch}
    request = Request(
        cuda=arguments.major(cuda),
        min_version=arguments.version(min_version),
        arch=None if arch is None else arguments.arch(arch).number,
        source=", ".join(f"{name}={value}" for name, value in given.items() if value is not None),
    )
    with process_lock:
        if request not in _by_request:
            toolchain = _open(_fresh_survey(), lambda surveyed: _for_request(request, surveyed))
            _by_request[request] = (
                toolchain if arch is None else Toolchain(toolchain._pair.for_arch(arguments.arch(arch)))
            )
        return _by_request[request]


def compile(
    source: Source,
    *,
    output: Output = "cubin",
    arch: object = None,
    options: Iterable[str] = (),
    name: str = DEFAULT_NAME,
    headers: Mapping[str, str | bytes] | None = None,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    name_expressions: Iterable[str] = (),
    cache: bool = True,
    language: Language = "c++",
) -> Code:
    """`Toolchain.compile` on the toolchain that importing chose."""
    return default_toolchain().compile(
        source,
        output=output,
        arch=arch,
        options=options,
        name=name,
        headers=headers,
        include_dirs=include_dirs,
        name_expressions=name_expressions,
        cache=cache,
        language=language,
    )


@overload
def compile_many(
    jobs: Iterable[BatchJob], workers: int | None = None, return_exceptions: Literal[False] = False, **shared: Any
) -> list[Code]: ...
@overload
def compile_many(
    jobs: Iterable[BatchJob], workers: int | None = None, return_exceptions: bool = False, **shared: Any
) -> list[Code | CujitError]: ...
def compile_many(
    jobs: Iterable[BatchJob], workers: int | None = None, return_exceptions: bool = False, **shared: Any
) -> list[Any]:
    """`Toolchain.compile_many` on the toolchain that importing chose."""
    return default_toolchain().compile_many(jobs, workers, return_exceptions, **shared)


def link(
    inputs: Iterable[LinkInput],
    *,
    arch: object = None,
    options: Iterable[str] = (),
    cache: bool = True,
    output: LinkOutput = "cubin",
) -> Code:
    """`Toolchain.link` on the toolchain that importing chose."""
    return default_toolchain().link(inputs, arch=arch, options=options, cache=cache, output=output)
