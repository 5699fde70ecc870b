"""Turns the arguments of `compile` into tasks, and the tasks' results into a Code or an error."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from cujitfix.compiler import arguments
from cujitfix.compiler.calls import CompileCall
from cujitfix.compiler.code import DEFAULT_NAME, LANGUAGES, OUTPUTS, Code, Source
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.shadowing import with_right_headers
from cujitfix.compiler.tasks import CudaTask, Task
from cujitfix.releases import Arch


def _cuda_flags(target: Arch, output: str, given: tuple[str, ...], folders: tuple[str, ...]) -> tuple[str, ...]:
    return (
        f"-arch={target}" if output == "cubin" else f"-arch=compute_{target.number}{target.suffix}",
        *(["-dlto"] if output == "ltoir" and {"-dlto", "--dlink-time-opt"}.isdisjoint(given) else []),
        *given,
        *(f"-I{folder}" for folder in folders),
    )


class Order:
    """What one call of `compile` asks for. It takes a task for each architecture."""

    def __init__(
        self,
        opened: OpenPair,
        source: Source,
        *,
        output: str = "cubin",
        arch: object = None,
        options: Iterable[str] = (),
        name: str = DEFAULT_NAME,
        headers: Mapping[str, str | bytes] | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] = (),
        name_expressions: Iterable[str] = (),
        cache: bool = True,
        language: str = "c++",
    ) -> None:
        self._opened, self._cache = opened, cache
        self._output = arguments.choice(output, "output", OUTPUTS)
        self._name = arguments.word(name, "name")
        folders = arguments.words(include_dirs, "include_dirs")
        content: Any = source
        source_folder = os.path.dirname(self._name) or None
        if hasattr(source, "__fspath__"):
            path = arguments.word(source, "The source's path")
            content = arguments.read_source(path)
            self._name = path if name == DEFAULT_NAME else self._name
            source_folder = os.path.dirname(path) or os.curdir
            folders += (source_folder,)
        header_texts = arguments.header_texts(headers)
        self._expressions = tuple(dict.fromkeys(arguments.words(name_expressions, "name_expressions")))
        targets, given = arguments.split_archs(arch, arguments.words(options, "options"), output == "fatbin")
        targets = targets or [opened.default_arch()]
        each_output = "cubin" if output == "fatbin" else output
        self.tasks: list[Task] = []
        if arguments.choice(language, "language", LANGUAGES) == "nvvm":
            from cujitfix.compiler.nvvm import nvvm_task

            if header_texts or self._expressions:
                raise arguments.refuse("NVVM IR has no headers and no name expressions.", "Leave them out.")
            for target in targets:
                self.tasks.append(nvvm_task(opened, content, self._name, target, each_output, given, cache))
            return
        text = arguments.source_text(content, self._name)
        includes = b"include" in text or any(b"include" in header for _, header in header_texts)
        includes = includes or any("include" in option for option in given)
        for target in targets:
            flags = _cuda_flags(target, each_output, given, folders)
            call = CompileCall(text, self._name, header_texts, flags, self._expressions, each_output)
            call = with_right_headers(call, source_folder) if includes else call
            self.tasks.append(CudaTask(opened, call, target, cache, includes))

    def _code_of(self, task: Task) -> Code:
        opened, result = self._opened, task.result
        assert result
        if not isinstance(task, CudaTask):
            from cujitfix.compiler.nvvm import nvvm_code

            return nvvm_code(opened, task, "cubin" if self._output == "fatbin" else self._output, self._cache)
        if result.status or not result.data:
            from cujitfix.compiler.compile_errors import compile_error

            asked = task.asked
            raise compile_error(opened.pair, opened.surveyed, result, task.target, asked.output, asked.flags)
        lowered = dict(zip(self._expressions, result.lowered_names, strict=True))
        version = opened.nvrtc.version
        return Code(result.data, task.asked.output, str(task.target), result.log, lowered, self._name, version)

    def code(self) -> Code:
        """Once the tasks have run. Raises CompileError."""
        codes = [self._code_of(task) for task in self.tasks]
        if self._output != "fatbin":
            return self._opened.hand_out(codes[0])
        from cujitfix.compiler.link.fatbin import pack

        data = pack((task.target, code.data) for task, code in zip(self.tasks, codes, strict=True))
        arch, log = ",".join(code.arch for code in codes), "".join(dict.fromkeys(code.log for code in codes))
        return self._opened.hand_out(codes[0]._replace(data=data, kind="fatbin", arch=arch, log=log))
