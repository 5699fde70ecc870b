"""The hook and the import leave Python as it was."""

import os
import pty
import subprocess

import pytest

from support import downloads
from support.downloads import nvrtc

HEADING = "cujitfix explains this failure:"
FAILURE = "raise OSError('libnvrtc.so.11.2: cannot open shared object file: No such file or directory')"
PROGRAMS = {
    "a console that is made later": """
        import code, cuda.pathfinder
        class Console(code.InteractiveInterpreter):
            def write(self, text): print("captured", text)
        Console().runsource("1/0")
    """,
    "a console in which the import is typed": """
        import code
        lines = ["1/0", "import cuda.pathfinder"]
        class Console(code.InteractiveConsole):
            def write(self, text): print("captured", text)
            def raw_input(self, prompt):
                if not lines: raise EOFError
                return lines.pop()
        Console().interact("", "")
    """,
    "pickled hooks": """
        import pickle, threading
        sys.excepthook = print
        import cuda.pathfinder
        for hook in (sys.excepthook, threading.excepthook): print(pickle.loads(pickle.dumps(hook)) is hook)
    """,
    "specs and loaders": """
        import importlib.util, pickle
        specs = [importlib.util.find_spec("cuda.pathfinder"), importlib.import_module("cuda.pathfinder").__spec__]
        print([type(pickle.loads(pickle.dumps(spec)).loader) for spec in specs], sys.excepthook is sys.__excepthook__)
    """,
    "a lazy import": """
        import importlib.util
        spec = importlib.util.find_spec("torch")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        torch = sys.modules["torch"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(torch)
        print("not yet", "cujitfix" in sys.modules)
        print(torch.Tensor, type(torch.__loader__))
    """,
    "a package that fails": "import jax",
    "a missing submodule": "import torch.absent",
    "a reload": """
        import importlib
        if "cujitfix_hook" in sys.modules: importlib.reload(sys.modules["cujitfix_hook"])
        import ctypes, torch
        print(importlib.reload(torch).__loader__.__class__)
    """,
}


@pytest.fixture
def hooked(machine):
    """Runs a program without the hook, and with it."""
    machine.install(nvrtc("12.4")).pretend_torch("12.4", body="print('running torch')\nclass Tensor: pass")
    machine.pretend("jax", "1", files={"jax/__init__.py": "import json; json.loads('{')"})
    (machine.site / "sitecustomize.py").write_text("import os\nif 'HOOK' in os.environ: import cujitfix_hook")

    def both(program):
        runs = (machine.run(program), machine.run(program, HOOK=1))
        return [(done.returncode, done.stdout, done.stderr) for done in runs]

    return both


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_cannot_tell(hooked, name):
    bare, with_hook = hooked(PROGRAMS[name])
    assert bare == with_hook and (bare[1] or "Traceback" in bare[2])


@pytest.mark.parametrize(
    "source",
    ["int absent(); int PyInit_broken() { return absent(); }", "void *PyInit_broken() { return 0; }"],
    ids=["ImportError", "SystemError"],
)
def test_a_failed_extension_has_its_own_traceback(machine, hooked, source):
    downloads.check("gcc", "-shared", "-fPIC", "-o", machine.site / "broken.so", "-xc", "-", input=source)
    bare, with_hook = hooked("import broken")
    assert bare == with_hook and "Error: " in bare[2]


@pytest.mark.parametrize(("file", "error"), [("mine.py", "ZeroDivisionError"), ("mine.so", "ImportError")])
def test_a_package_that_fails_while_it_is_steered_has_its_own_traceback(machine, file, error):
    program = """
        if "HOOK" in os.environ: import cujitfix_hook; cujitfix_hook.listeners["mine"] = lambda name: print
        import mine
    """
    (machine.site / file).write_text("1/0")
    bare, steered = machine.run(program), machine.run(program, HOOK=1)
    assert bare.stderr == steered.stderr and error in bare.stderr and steered.stdout == "\n"


@pytest.mark.parametrize("start", ["typed", "startup file", "-i"])
def test_pythons_own_prompt_gets_explanations_at_once(machine, start):
    (machine.cwd / "start.py").write_text("import cujitfix")
    options = machine.popen_options(PYTHONSTARTUP="start.py" if start == "startup file" else None)
    keyboard, terminal = pty.openpty()
    typed = "import cujitfix\n" * (start == "typed") + f"{FAILURE}\nimport os; os._exit(0)\n"
    os.write(keyboard, typed.encode())
    command = [machine.python, *["-i", "start.py"] * (start == "-i")]
    done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=120, **options)
    os.close(keyboard), os.close(terminal)
    assert done.stderr.count(HEADING) == 1


def test_a_failure_is_explained_once_whoever_shows_it(machine):
    assert machine.run(f"import cujitfix; {FAILURE}").stderr.count(HEADING) == 1
    own_hook = "sys.excepthook = lambda *_: print('mine')"
    for program in (f"{own_hook}; import cujitfix; {FAILURE}", f"import cujitfix; {own_hook}; {FAILURE}"):
        done = machine.run(program)
        assert done.stdout == "mine\n" and done.stderr.count(HEADING) == 1


def test_imports_go_on_after_cujitfix_has_gone_from_under_the_process(machine):
    script = """
import cujitfix, cujitfix_hook
cujitfix_hook.listeners["colorsys"] = cujitfix.activation.before_import
cujitfix.activation.__path__.clear()
import colorsys
show(colorsys.__name__)
"""
    assert machine.value(script) == "colorsys"
