"""`cujitfix run` behaves like the command itself."""

import os
import signal
import subprocess
import time

import pytest

from support.downloads import nvrtc


def start(machine, script, preexec_fn=lambda: None, **streams):
    command = [machine.python, "-m", "cujitfix", "run", "--", "python", "-c", script]
    return subprocess.Popen(command, **machine.popen_options(preexec_fn), **streams)


def test_streams_arguments_and_status_pass_through(machine):
    script = "import sys; print(sys.stdin.read(), sys.argv[1:]); sys.stderr.write('oops'); sys.exit(7)"
    done = machine.cli("run", "--", "python", "-c", script, "--", "$HOME; `x`", input="typed")
    assert (done.returncode, done.stdout, done.stderr) == (7, "typed ['--', '$HOME; `x`']\n", "oops")


def test_wrong_usage_and_missing_commands(machine):
    assert [machine.cli(*words).returncode for words in ([], ["run"], ["run", "--"], ["hook"], ["nonsense"])] == [2] * 5
    done = machine.cli("run", "--", "absent")
    assert done.returncode == 127 and "absent" in done.stderr


def test_the_command_line_never_activates_itself(machine):
    machine.install(nvrtc("12.4"))
    script = "import os; print('libnvrtc' in open(f'/proc/{os.getppid()}/maps').read())"
    assert machine.cli("run", "--", "python", "-c", script).stdout == "False\n"


def test_it_chains_to_the_existing_sitecustomize(machine):
    (machine.site / "sitecustomize.py").write_text("MINE = 1")
    script = "import sitecustomize, sys; print(sitecustomize.MINE, 'cujitfix_hook' in sys.modules, sys.path)"
    bare_path = machine.execute("python", "-c", "import sys; print(sys.path)", PYTHONPATH="/extra").stdout
    assert machine.cli("run", "--", "python", "-c", script, PYTHONPATH="/extra").stdout == f"1 True {bare_path}"


def test_it_reaches_a_python_that_lacks_cujitfix(machine, tmp_path):
    other = type(machine)(tmp_path / "other").install(nvrtc("12.4")).pretend_torch("12.4")
    (other.site / "cujitfix-source.pth").unlink()
    script = "import torch, ctypes; ctypes.CDLL('libnvrtc.so.12')"
    assert other.run(script).returncode == 1
    assert machine.cli("run", "--", other.python, "-c", script).returncode == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signals_reach_the_command_as_standard_error_flows(machine, number):
    script = f"import signal, sys, time; signal.signal({number:d}, lambda *_: sys.exit(42)); print('ready', file=sys.stderr); time.sleep(60)"
    with start(machine, script, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(number)
        assert process.wait(30) == 42


def test_a_signal_for_the_whole_group_arrives_once(machine):
    script = (
        "import signal, time\nsignal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it\n"
        "try: print(flush=True); time.sleep(60)\nexcept KeyboardInterrupt: time.sleep(0.5); print('saved')"
    )
    with start(machine, script, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("saved\n", 0)


def test_the_status_survives_an_ignored_sigchld(machine):
    assert start(machine, "exit(3)", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)).wait() == 3


def test_an_abort_is_explained_and_passed_on(machine):
    script = "import os; os.write(2, b'failed to open libnvrtc-builtins.so.13.0'); os.abort()"
    done = machine.cli("run", "--", "python", "-c", script)
    assert done.returncode == -signal.SIGABRT and done.stderr.count("[builtins-not-found]") == 1
    assert "cujitfix" not in machine.cli("run", "--", "python", "-c", script.replace("os.abort()", "")).stderr


def test_on_a_terminal_standard_error_is_one_and_ctrl_c_comes_once(machine):
    import fcntl
    import termios

    script = """
import signal, sys, time
count = []
signal.signal(signal.SIGINT, lambda *_: count.append(1))
print("tty", sys.stderr.isatty(), file=sys.stderr)
while not count: time.sleep(0.01)
time.sleep(0.5)
sys.exit(10 + len(count))
"""
    ours, theirs = os.openpty()
    control = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    with start(machine, script, stdin=theirs, stdout=theirs, stderr=theirs, **control) as process:
        seen = b""
        while b"\n" not in seen:
            seen += os.read(ours, 100)
        os.write(ours, b"\x03")
        assert (seen, process.wait(30)) == (b"tty True\r\n", 11)


def test_a_process_left_running_neither_blocks_it_nor_loses_its_output(machine):
    script = "import os, time; os.fork() and os._exit(0); time.sleep(3); os.write(2, b'later')"
    machine.variables["PATH"] += ":/usr/bin:/bin"
    with start(machine, script, stderr=subprocess.PIPE) as process:
        assert process.wait(30) == 0
        ended = time.monotonic()
        assert process.stderr.read() == "later" and time.monotonic() - ended > 0.5
