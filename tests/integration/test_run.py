"""`cujitfix run -- X` behaves as `env X`."""

import json
import os
import select
import signal
import subprocess
import time

import pytest

from support.downloads import nvrtc


def start(machine, script, preexec_fn=lambda: None, **streams):
    command = [machine.python, "-m", "cujitfix", "run", "--", "python", "-c", script]
    return subprocess.Popen(command, **machine.popen_options(preexec_fn), **streams)


def same_as_env(machine, *command, before=lambda: None, **variables):
    """The status and output that both give."""
    machine.variables["PATH"] = f"{machine.python.parent}:/usr/bin:/bin"
    results = []
    for launcher in (["env"], [machine.python, "-m", "cujitfix", "run", "--"]):
        options = machine.popen_options(before, **variables) | {"close_fds": False, "timeout": 60}
        done = subprocess.run([*launcher, *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        results.append((done.returncode, done.stdout))
    assert results[0] == results[1]
    return results[0]


def test_streams_arguments_and_status_pass_through(machine):
    script = "import sys; print(sys.stdin.read(), sys.argv[1:]); sys.stderr.write('oops'); sys.exit(7)"
    done = machine.cli("run", "--", "python", "-c", script, "--", "$HOME; `x`", input="typed")
    assert (done.returncode, done.stdout, done.stderr) == (7, "typed ['--', '$HOME; `x`']\n", "oops")


def test_wrong_usage_and_missing_commands(machine):
    assert [machine.cli(*words).returncode for words in ([], ["run"], ["run", "--"], ["hook"], ["nonsense"])] == [2] * 5
    done = machine.cli("run", "--", "absent")
    assert done.returncode == 127 and "absent" in done.stderr


@pytest.mark.parametrize("how", ["-m cujitfix", "-umcujitfix", "cujitfix"])
def test_the_command_line_never_activates_itself(machine, how):
    """Not under `run`, nor when the hook finds that a .pth file has imported a consumer."""
    machine.install(nvrtc("12.4")).pretend_torch("12.4").cli("hook", "install")
    (machine.site / "early.pth").write_text("import torch")
    (machine.cwd / "cujitfix").write_text("from _cujitfix_command import main; main()")  # as pip writes it
    assert "cujitfix: driver" in machine.cli("run", "--", "python", "-c", "", CUJITFIX_DEBUG=1).stderr
    done = machine.cli("run", "--", "python", *how.split(), "--version", CUJITFIX_DEBUG=1)
    assert done.stdout.startswith("cujitfix ") and done.stderr == ""


def test_doctor_runs_under_it_even_in_a_python_that_lacks_cujitfix(machine, tmp_path):
    other = type(machine)(tmp_path / "other").install(nvrtc("12.4"))
    (other.site / "cujitfix-source.pth").unlink()
    for python in (machine.install(nvrtc("12.4")).python, other.python):
        done = machine.cli("run", "--", python, "-m", "cujitfix", "doctor", "--json")
        assert json.loads(done.stdout)["checks"]["compile"] == "ok", done.stdout + done.stderr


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


def test_output_and_errors_keep_their_order(machine):
    script = "import os\nfor i in range(2000): os.write(1 + i % 2, b'%d ' % i)"
    assert same_as_env(machine, "python", "-c", script)[1].split() == list(map(str, range(2000)))


def test_the_command_ends_when_its_reader_leaves(machine):
    with start(machine, "import os\nwhile True: os.write(2, b'line\\n')", stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.stderr.close()
        assert process.wait(30) == 120  # Python's status when it cannot write its last message


def test_a_slow_reader_of_a_pipe_that_does_not_block_gets_every_byte(machine):
    script = "import os, select\ndata = b'x' * 500_000\nprint(flush=True)\nwhile data: select.select([], [2], []); data = data[os.write(2, data):]"
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with start(machine, script, stdout=subprocess.PIPE, stderr=writer) as process, open(reader, "rb") as errors:
        os.close(writer)
        process.stdout.readline()
        time.sleep(0.3)
        assert len(errors.read()) == 500_000


@pytest.mark.parametrize("name", ["SIGKILL", "SIGALRM", "SIGXCPU", "SIGRTMIN"])
def test_the_command_is_the_very_process_so_no_signal_leaves_an_orphan(machine, name):
    script = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    with start(machine, script, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.send_signal(getattr(signal, name))
        assert (process.stdout.read(), process.wait(30)) == ("", -getattr(signal, name))


def test_signals_are_ignored_and_blocked_as_they_were(machine):
    def before():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ("grep", "^Sig[BI]", "/proc/self/status")
    assert same_as_env(machine, *command) != same_as_env(machine, *command, before=before)
    assert same_as_env(machine, "sh", "-c", "yes | head -1") == (0, "y\n")
    assert same_as_env(machine, "sh", "-c", "ulimit -c 0; ulimit -f 0; exec yes > file")[0] == -signal.SIGXFSZ


@pytest.mark.parametrize("closed", [None, 0, 1, 2])
def test_descriptors_are_open_and_closed_as_they_were(machine, closed):
    def before():
        os.dup2(1, 7)
        if closed is not None:
            os.close(closed)

    script = "for n in 0 1 2 3 4 5 6 7; do test -e /proc/self/fd/$n && list=$list$n; done; echo $list >&7"
    assert same_as_env(machine, "sh", "-c", script, before=before)[1] == "0127\n".replace(str(closed), "")


@pytest.mark.parametrize("locale", [{"LANG": None}, {"LANG": "C"}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "C.UTF-8"}])
def test_no_variable_changes_but_pythonpath(machine, locale):
    (machine.site / "sitecustomize.py").write_text("import os; os.environ['SET_BY_SITE'] = '1'")
    listing = same_as_env(machine, "env", "-u", "PYTHONPATH", ODD="a=\udcff\n", **locale)[1]
    assert ("LC_CTYPE" in listing) == ("LC_CTYPE" in locale) and "ODD=a=" in listing


def test_scripts_without_an_interpreter_line_and_files_that_cannot_run(machine):
    for name, text, mode in (("plain", "echo $1", 0o755), ("data", "", 0o644), ("broken", "#!/absent", 0o755)):
        (machine.python.parent / name).write_text(text)
        (machine.python.parent / name).chmod(mode)
    assert same_as_env(machine, "plain", "hi") == (0, "hi\n")
    for name, status in (("data", 126), ("/", 126), ("broken", 127), ("", 127)):
        assert machine.execute("env", name).returncode == machine.cli("run", "--", name).returncode == status


@pytest.mark.parametrize("given", [None, "", "/given", ":/given"])
@pytest.mark.parametrize("value", ["$PYTHONPATH", "$PYTHONPATH:/more", "/more:$PYTHONPATH", "$PYTHONPATH:/more:."])
def test_a_pythonpath_that_the_command_extends_means_the_same(machine, given, value):
    (machine.folder / "show.py").write_text("import sys; print(sys.path)")
    if not given and ":" in value:  # the current folder may come later under `run`
        (machine.folder / "show.py").write_text("import sys; print(sorted(sys.path))")
    status, path = same_as_env(machine, "sh", "-c", f"PYTHONPATH={value} python ../show.py", PYTHONPATH=given)
    assert status == 0 and ("/more" in path) == ("/more" in value)


def test_run_inside_run_changes_nothing_more(machine):
    script = "import os, sys; print(os.environ['PYTHONPATH'], sys.path, 'cujitfix_hook' in sys.modules)"
    for given in (None, "/given"):
        once = machine.cli("run", "--", "python", "-c", script, PYTHONPATH=given).stdout
        twice = machine.cli("run", "python", "-m", "cujitfix", "run", "python", "-c", script, PYTHONPATH=given).stdout
        assert once == twice and once.endswith("True\n")


def test_a_shell_keeps_job_control_and_a_pager_its_keys(machine):
    import fcntl
    import termios

    def type_and_await(keys, expected):
        os.write(ours, keys)
        seen = b""
        while expected not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 1000)

    # It reads its keys from standard error, as less does.
    (machine.cwd / "pager.py").write_text("import os; print('first page'); print(os.read(2, 1) * 3); input()")
    ours, theirs = os.openpty()
    options = machine.popen_options(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), PS1="> ", TERM="dumb")
    command = [machine.python, "-m", "cujitfix", "run", "--", "/bin/bash", "--norc"]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True, **options
    ) as shell:
        try:
            type_and_await(b"python pager.py\n", b"first page")
            type_and_await(b"\x1a", b"Stopped")
            type_and_await(b"fg\n", b"pager.py")
            type_and_await(b"q\n", b"qqq")
        finally:
            os.close(ours)
            os.close(theirs)
            shell.terminate()
