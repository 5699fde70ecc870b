"""Times `cujitfix doctor --quick` on an environment, and on ten times its packages, against `import torch`.

python3 benchmarks/doctor.py PYTHON
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = str(Path(__file__).parents[1] / "src")
BINARY = re.compile(r"\.so(\.\d+)*,")
# The children's peak, which a new process starts afresh.
MEASURED = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
MEASURED += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def measure(command: list[str], path: list[str]) -> str:
    times = []
    for _ in range(4):
        started, variables = time.monotonic(), os.environ | {"PYTHONPATH": os.pathsep.join(path)}
        peak = subprocess.check_output([sys.executable, "-c", MEASURED, *command], env=variables)
        times.append(time.monotonic() - started)
    return f"{statistics.median(times[1:]):.2f} s, {int(peak) >> 10} MB"


def copy_as_others(site: Path, folder: Path, number: int) -> None:
    """Each distribution again under another name, with links to its files."""
    folder.mkdir()
    for entry in site.iterdir():
        if entry.suffix == ".dist-info":
            (folder / f"copy{number}_{entry.name}").symlink_to(entry)
        elif entry.suffix != ".pth" and entry.name not in ("nvidia", "torch"):
            (folder / entry.name).symlink_to(entry)


def main(python: str) -> None:
    asked = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    site = Path(subprocess.check_output(asked, text=True).strip())
    records = [path.read_text() for path in site.glob("*.dist-info/RECORD")]
    print(f"{len(records)} packages, {sum(len(BINARY.findall(text)) for text in records)} binaries")
    doctor = [python, "-m", "cujitfix", "doctor", "--quick"]
    print("import torch:", measure([python, "-c", "import torch"], []))
    print("doctor --quick:", measure(doctor, [SOURCE]))
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(9)]
        for number, folder in enumerate(folders):
            copy_as_others(site, folder, number)
        print("with ten times as many:", measure(doctor, [SOURCE, str(site), *map(str, folders)]))


if __name__ == "__main__":
    main(sys.argv[1])
