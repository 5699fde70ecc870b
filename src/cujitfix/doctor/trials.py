"""Runs the packages' jobs side by side, without cujitfix and under it."""

import os
import re
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from cujitfix.catalog.rows import Job
from cujitfix.compiler.workers.capacity import workers_that_fit
from cujitfix.doctor.child_python import python_command
from cujitfix.doctor.children import MARK, Child
from cujitfix.doctor.report import Installed, Look

IMPORT, REHEARSAL, RUN = "import", "rehearsal", "run"
ANY_ARCH = 80  # every supported release knows it
_RUNNER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "job_runner.py")
_BINARY_JOB = os.path.join(os.path.dirname(_RUNNER), "binary_job.py")
_BYTES_FOR_A_JOB = 3 << 29
_MOST_AT_ONCE = 12  # each holds a context of some hundred megabytes on the GPU
_BUSY = re.compile(r"(?i)out.of.memory|busy or unavailable|DEVICES?_?UNAVAILABLE|ALLOC_FAILED|CUDA error (2|46)\b")
KERNEL = 'extern "C" __global__ void f(int *out) { out[threadIdx.x] = threadIdx.x * 2 + 1; }'
NUMBERS = [1, 3, 5, 7]
_LOAD = """
import runpy
tell(**runpy.run_path({job!a})["load"]({modules!a}, {binaries!a}))
"""


def is_busy(text: str) -> bool:
    """Whether a failure says only that the GPU is full, or takes one process at a time."""
    return bool(_BUSY.search(text))


def _room() -> int:
    """How many jobs this machine can run at once."""
    return min(_MOST_AT_ONCE, workers_that_fit(bytes_each=_BYTES_FOR_A_JOB))


class Attempt:
    """One run of a job, without cujitfix or under it."""

    def __init__(self, trial: "Trial", under_cujitfix: bool, alone: bool = False) -> None:
        self.trial, self.under_cujitfix, self.alone = trial, under_cujitfix, alone
        self.child: Child | None = None

    @property
    def causes(self) -> list[dict[str, Any]]:
        return list(self.child.last("raised", [])) if self.child else []

    @property
    def passed(self) -> bool:
        return bool(self.child and self.child.last("finished") and not self.causes)

    @property
    def text(self) -> str:
        return "".join(f"{cause['type']}: {cause['text']}\n" for cause in self.causes)


def _loading_job(package: Installed) -> Job:
    """For a package with no job of its own."""
    if (examined := package.examined) is None:
        return Job(why_not_run="cujitfix knows no job for it")
    own = list(dict.fromkeys((*examined.modules[:1], *package.modules)))
    modules = [*(examined.base.row.modules[:1] if examined.base else ()), *own]
    source = _LOAD.format(job=_BINARY_JOB, modules=modules, binaries=examined.binaries)
    rules = examined.base.row.base if examined.base else None
    run = rules.jobs.get(examined.distribution.name, "") if rules else ""
    why_not_run = "" if run else "cujitfix knows no job that runs it"
    optional = package.consumer.name if package.is_dependency and not run else ""
    return Job(module=own[0] if own else "", imports=source, run=run, why_not_run=why_not_run, optional=optional)


class Trial:
    """A package, its job, and how that went."""

    def __init__(self, package: Installed) -> None:
        self.package, self.name = package, package.consumer.name
        self.job = package.consumer.row.job or _loading_job(package)
        self.attempts: dict[bool, Attempt] = {}  # by whether it is under cujitfix

    def may_differ(self, look: Look) -> bool:
        """Whether cujitfix plans to do anything for this package."""
        return (
            self.package.unaided != self.package.under_cujitfix
            or any(action.consumer == self.name for action in look.actions)
            or any(finding.is_cured and finding.consumer == self.name for finding in look.findings)
        )


def trials_of(look: Look) -> list[Trial]:
    troubled = {finding.consumer for finding in look.findings}
    packages = {each.consumer.name: each for each in look.installed}.values()
    return [
        Trial(each)
        for each in packages
        if each.consumer.row.job or (not each.consumer.row.name and (each.examined or each.consumer.name in troubled))
    ]


def script_of(job: Job, on_gpu: bool) -> str:
    stages = {IMPORT: job.imports} | ({RUN: job.run} if on_gpu and job.run else {REHEARSAL: job.rehearsal})
    return "".join(f"tell(begin={stage!r})\n{source}\n" for stage, source in stages.items() if source)


class Trials:
    """The jobs of one examination. Call `advance` whenever there is news, and `close` at the end."""

    def __init__(
        self,
        look: Look,
        may_be_cured: Callable[[Attempt], bool],
        seconds: float,
        news: threading.Event,
    ) -> None:
        self.all = trials_of(look)
        self._look, self._on_gpu, self._may_be_cured = look, not look.no_gpu, may_be_cured
        self._seconds, self._news, self._room = seconds, news, _room()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._running: list[Attempt] = []
        self._waiting: list[Attempt] = []
        # What works without cujitfix works with it, so the second run waits for a reason.
        for trial in self.all:
            for under_cujitfix in (False, True) if trial.may_differ(look) else (False,):
                if trial.job.imports:
                    self._add(Attempt(trial, under_cujitfix))

    def _add(self, attempt: Attempt) -> None:
        attempt.trial.attempts[attempt.under_cujitfix] = attempt
        self._waiting = sorted([*self._waiting, attempt], key=lambda waiting: waiting.alone)

    def _start(self, attempt: Attempt) -> Child:
        """Raises OSError."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="cujitfix-", ignore_cleanup_errors=True)
        folder, job, gpus = tempfile.mkdtemp(dir=self._scratch.name), attempt.trial.job, self._look.gpus
        script = os.path.join(folder, "job.py")
        with open(script, "w", encoding="utf-8") as file:
            if attempt.under_cujitfix:
                file.write("import cujitfix\n")
            file.write(script_of(job, self._on_gpu))
        here = {"driver": self._look.driver and self._look.driver.path, "nvrtc": self._look.toolchain.nvrtc}
        names = {
            "ARCH": gpus[0].arch if gpus else ANY_ARCH,
            "FOLDER": folder,
            "KERNEL": KERNEL,
            "HAS": {name for name, found in here.items() if found},
        }
        options = {"script": script, "names": names, "mark": MARK, "numbers": NUMBERS, "seconds": self._seconds}
        environment = os.environ | dict(job.variables)
        environment |= dict.fromkeys((*job.folders, "CUDA_CACHE_PATH", "TMPDIR", "TEMP", "TMP"), folder)
        environment |= {
            "CUJITFIX_DISABLE": str(int(not attempt.under_cujitfix)),
            "CUJITFIX_STRICT": "0",
            "CUJITFIX_DEBUG": "0",
        }
        code = f"import runpy; runpy.run_path({_RUNNER!a})['main']({options!a})"
        # Without cujitfix's dependencies, as under `cujitfix run`.
        return Child(python_command(code, dependencies=False), environment, self._seconds, self._news)

    def _follow_up(self, attempt: Attempt) -> None:
        if attempt.passed:
            return
        printed = attempt.child.output if attempt.child else ""
        if self._on_gpu and is_busy(attempt.text + printed) and not attempt.alone:
            self._add(Attempt(attempt.trial, attempt.under_cujitfix, alone=True))
        elif True not in attempt.trial.attempts and self._may_be_cured(attempt):
            self._add(Attempt(attempt.trial, under_cujitfix=True))

    def advance(self, gpu_is_free: bool) -> list[str]:
        """Starts what there is room for. Gives the names of the packages that are not done."""
        for attempt in [attempt for attempt in self._running if attempt.child and attempt.child.has_ended()]:
            self._running.remove(attempt)
            self._follow_up(attempt)
        while self._waiting and len(self._running) < self._room and not any(a.alone for a in self._running):
            if self._waiting[0].alone and (self._running or not gpu_is_free):
                break
            attempt = self._waiting.pop(0)
            try:
                attempt.child = self._start(attempt)
            except OSError:
                continue  # the package comes out as not tested
            self._running.append(attempt)
        return list(dict.fromkeys(attempt.trial.name for attempt in (*self._running, *self._waiting)))

    def close(self) -> None:
        for attempt in self._running:
            if attempt.child:
                attempt.child.stop()
        if self._scratch:
            self._scratch.cleanup()
