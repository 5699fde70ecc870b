"""Start-up where users are: in this Python's own environment, with its driver and its PyTorch.

    python benchmarks/startup.py [ROUNDS]

`import torch` is timed ROUNDS times. The other measures are short and noisy, and get ten times as many pairs.
cujitfix must be installed there, without the hook. The hook is put in for one measure, and taken out again.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from run import PATHFINDER, compare, process

LOADED = """
import cujitfix, json
found = cujitfix.activation.active_survey()
print(json.dumps([found.inventory.driver and found.inventory.driver.path, [copy.path for copy in found.plan.preloads]]))
"""


def main(rounds):
    def timed(script, prepare=None):
        return process(script, prepare, python=sys.executable)

    driver, libraries = json.loads(subprocess.check_output([sys.executable, "-c", LOADED]))
    if not driver:
        sys.exit("There is no driver here. benchmarks/run.py has the measures that need none.")
    by_hand = f"import ctypes; ctypes.CDLL({driver!r}).cuDriverGetVersion(ctypes.byref(ctypes.c_int())); "
    by_hand += "; ".join(f"ctypes.CDLL({path!r}, ctypes.RTLD_GLOBAL)" for path in libraries)
    said = subprocess.check_output([sys.executable, "-m", "cujitfix", "hook", "install"], text=True)
    hook = Path(os.path.expanduser(said.splitlines()[0].partition(": ")[2]))
    contents = hook.read_text()

    def with_hook():
        hook.write_text(contents)
        return lambda: hook.write_text("")

    hook.write_text("")
    ours = timed("import cujitfix")
    measures = [
        ("`import cujitfix`, against loading by hand", ours, timed(by_hand), "1.3"),
        ("`import cujitfix`, against cuda-pathfinder", ours, timed(PATHFINDER), ""),
        ("An empty Python with the hook, against without", timed("pass", with_hook), timed("pass"), "1.05"),
    ]
    print("| Measure | cujitfix | The other | Ratio | Target |\n|---|---|---|---|---|")
    try:
        for measure in measures:
            compare(*measure, rounds * 10)
        torch = timed("import torch", with_hook), timed("import torch")
        compare("`import torch` under the hook, against bare", *torch, "1.02", rounds)
    finally:
        subprocess.run([sys.executable, "-m", "cujitfix", "hook", "remove"], capture_output=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CUJITFIX_HOME"] = scratch
        os.chdir(tempfile.mkdtemp(dir=scratch))
        main(int(sys.argv[1]) if sys.argv[1:] else 21)
