"""`link`: checks the inputs, links them where a crash cannot reach the caller, and checks the result."""

import re
from collections.abc import Iterable, Sequence

from cujitfix.compiler import arguments
from cujitfix.compiler.cache.entries import current_cache
from cujitfix.compiler.cache.keys import key_for
from cujitfix.compiler.cache.manifest import Manifest, Unkeyable
from cujitfix.compiler.calls import LinkCall, perform
from cujitfix.compiler.code import LINK_OUTPUTS, Code, was_produced_here
from cujitfix.compiler.forks import library_calls
from cujitfix.compiler.link import link_errors
from cujitfix.compiler.link.inputs import Input, read_inputs
from cujitfix.compiler.native import Result
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.running import FORKED_DURING_A_CALL
from cujitfix.errors import ToolchainError

_DEVICE_RUNTIME_CALL = re.compile(r"(?:Undefined reference to|Unresolved extern function) '(?:__)?cuda[A-Z]")


def _is_foreign(item: Input) -> bool:
    return not was_produced_here(item.data[:-1] if item.kind == "ptx" else item.data)


def _run(opened: OpenPair, inputs: Sequence[Input], flags: tuple[str, ...]) -> Result:
    call = LinkCall(tuple((item.name, item.kind, item.data) for item in inputs), flags)
    if library_calls.would_hang or any(map(_is_foreign, inputs)):
        from cujitfix.compiler.workers.processes import Libraries, NoWorker, run_once

        try:
            return run_once(Libraries(nvjitlink=opened.nvjitlink), call)
        except NoWorker:
            if library_calls.would_hang:
                return FORKED_DURING_A_CALL
    return perform(call, None, opened.linker)


def _device_runtime(opened: OpenPair, failure: Result) -> str | None:
    """The path of libcudadevrt, if the link may have failed for want of it. Raises ToolchainError."""
    if _DEVICE_RUNTIME_CALL.search(failure.log):
        return opened.located("cudadevrt")
    try:
        return opened.located("cudadevrt") if link_errors.hides_undefined_symbol(failure) else None
    except ToolchainError:
        return None


def _build(opened: OpenPair, inputs: list[Input], flags: tuple[str, ...]) -> tuple[Result, Manifest | None]:
    """Also gives the files that the result depends on, and adds to `inputs` what it had to link in."""
    result, manifest = _run(opened, inputs, flags), Manifest()
    if result.status and (path := _device_runtime(opened, result)):
        inputs += read_inputs([path])
        try:
            manifest.read(path)
        except Unkeyable:
            return _run(opened, inputs, flags), None
        result = _run(opened, inputs, flags)
    return result, manifest


def link(opened: OpenPair, items: object, arch: object, options: Iterable[str], cache: bool, output: str) -> Code:
    pair, surveyed, linker = opened.pair, opened.surveyed, opened.nvjitlink
    arguments.choice(output, "output", LINK_OUTPUTS)
    inputs = read_inputs(items)
    named, given = arguments.split_archs(arch, arguments.words(options, "options"), several=False)
    if linker is None:
        raise link_errors.no_linker(pair, surveyed)
    link_errors.check_inputs(pair, surveyed, linker, inputs, output)
    target = max(named or [item.arch for item in inputs if item.arch], default=None) or opened.default_arch()
    link_errors.check_arch(pair, surveyed, linker, target, inputs)
    lto = (output == "ptx" or any(item.needs_lto for item in inputs)) and "-lto" not in given
    flags = (f"-arch={target}", *(["-lto"] if lto else []), *(["-ptx"] if output == "ptx" else []), *given)
    if output != "ptx" and "-ptx" in given:
        raise arguments.refuse("The option -ptx asks for another kind of output.", 'Pass output="ptx" instead.')

    key = key_for((linker,), "link", flags, [(item.name, item.data) for item in inputs], None) if cache else None
    result = current_cache().get(key) if key else None
    if result is None:
        link_errors.check_definitions(pair, surveyed, inputs)
        result, manifest = _build(opened, inputs, flags)
        if result.status or not result.data:
            raise link_errors.link_error(pair, surveyed, result, target, inputs)
        # With this option the caller asks for kernels to be dropped.
        if output == "cubin" and not any("kernels-used" in option for option in given):
            link_errors.check_kernels(pair, surveyed, result, target, list(filter(_is_foreign, inputs)))
        if key and manifest and manifest.untouched_since_scan():
            current_cache().put(key, result, manifest)
    lowered = dict(pair for item in inputs for pair in item.lowered_names)
    return Code(result.data, output, str(target), result.log, lowered, "linked", linker.version)
