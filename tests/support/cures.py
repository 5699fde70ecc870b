"""The steps that tests of real packages share."""

import json

from support.machine import PRELUDE

FIRST = "import cujitfix\n"
NVCC_13_0 = ["nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88"]


def in_each_way(machine, job, **variables):
    """What the job shows after `import cujitfix`, which must be what it shows under `run` and under the hook."""
    imported = machine.value(FIRST + job, **variables)
    (machine.cwd / "job.py").write_text(PRELUDE + job)
    done = machine.cli("run", "--", "python", "job.py", **variables)
    assert done.returncode == 0 and f"=>{json.dumps(imported)}\n" in done.stdout, done.stdout + done.stderr
    assert machine.cli("hook", "install").returncode == 0
    assert machine.value(job, **variables) == imported
    assert machine.cli("hook", "remove").returncode == 0
    return imported


def fix(machine, wheels, *arguments):
    """Fills the store from this folder of wheels."""
    done = machine.install("pip").cli("fix", "--yes", "--wheels", wheels, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
