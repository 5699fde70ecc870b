"""Turns the arguments of `compile` into jobs, and the jobs' results into a Code or an error."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from cujitfix.compiler import arguments
from cujitfix.compiler.calls import CompileCall
from cujitfix.compiler.code import DEFAULT_NAME, LANGUAGES, OUTPUTS, Code, Source
from cujitfix.compiler.jobs import CudaJob, Job
from cujitfix.releases import Arch

if TYPE_CHECKING:
    from cujitfix.compiler.toolchain import Toolchain


def _cuda_flags(target: Arch, output: str, given: tuple[str, ...], folders: tuple[str, ...]) -> tuple[str, ...]:
    return (
        f"-arch={target}" if output == "cubin" else f"-arch=compute_{target.number}{target.suffix}",
        *(["-dlto"] if output == "ltoir" and {"-dlto", "--dlink-time-opt"}.isdisjoint(given) else []),
        *given,
        *(f"-I{folder}" for folder in folders),
    )


class Order:
    """What one call of `compile` asks for. It takes a job for each architecture."""

    def __init__(
        self,
        toolchain: "Toolchain",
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
        self._toolchain, self._cache = toolchain, cache
        self._output = arguments.choice(output, "output", OUTPUTS)
        self._name = arguments.word(name, "name")
        folders = arguments.words(include_dirs, "include_dirs")
        content: Any = source
        if hasattr(source, "__fspath__"):
            path = arguments.word(source, "The source's path")
            content = arguments.read_source(path)
            self._name = path if name == DEFAULT_NAME else self._name
            folders += (os.path.dirname(path) or os.curdir,)
        header_texts = arguments.header_texts(headers)
        self._expressions = tuple(dict.fromkeys(arguments.words(name_expressions, "name_expressions")))
        targets, given = arguments.split_archs(arch, arguments.words(options, "options"), output == "fatbin")
        targets = targets or [toolchain._default_arch()]
        each_output = "cubin" if output == "fatbin" else output
        self.jobs: list[Job] = []
        if arguments.choice(language, "language", LANGUAGES) == "nvvm":
            from cujitfix.compiler.nvvm import nvvm_job

            if header_texts or self._expressions:
                raise arguments.refuse("NVVM IR has no headers and no name expressions.", "Leave them out.")
            for target in targets:
                self.jobs.append(nvvm_job(toolchain, content, self._name, target, each_output, given, cache))
            return
        text = arguments.source_text(content, self._name)
        includes = b"include" in text or any(b"include" in header for _, header in header_texts)
        includes = includes or any("include" in option for option in given)
        for target in targets:
            flags = _cuda_flags(target, each_output, given, folders)
            call = CompileCall(text, self._name, header_texts, flags, self._expressions, each_output)
            self.jobs.append(CudaJob(toolchain, call, target, cache, includes))

    def _code_of(self, job: Job) -> Code:
        toolchain, result = self._toolchain, job.result
        assert result
        if not isinstance(job, CudaJob):
            from cujitfix.compiler.nvvm import nvvm_code

            return nvvm_code(toolchain, job, "cubin" if self._output == "fatbin" else self._output, self._cache)
        if result.status or not result.data:
            from cujitfix.compiler.failures import compile_error

            asked = job.asked
            raise compile_error(toolchain.pin, toolchain.surveyed, result, job.target, asked.output, asked.flags)
        lowered = dict(zip(self._expressions, result.lowered_names, strict=True))
        version = toolchain.nvrtc.version
        return Code(result.data, job.asked.output, str(job.target), result.log, lowered, self._name, version)

    def code(self) -> Code:
        """Once the jobs have run. Raises CompileError."""
        codes = [self._code_of(job) for job in self.jobs]
        if self._output != "fatbin":
            return self._toolchain._hand_out(codes[0])
        from cujitfix.compiler.fatbin import pack

        data = pack((job.target, code.data) for job, code in zip(self.jobs, codes, strict=True))
        arch, log = ",".join(code.arch for code in codes), "".join(dict.fromkeys(code.log for code in codes))
        return self._toolchain._hand_out(codes[0]._replace(data=data, kind="fatbin", arch=arch, log=log))
