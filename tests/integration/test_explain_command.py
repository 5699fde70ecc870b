"""`cujitfix explain`, and the explanations in our own errors."""

import json

import pytest

from support.downloads import pair
from support.explaining import CHOLESKY

LINKER = "ERROR 4 in nvvmAddNVVMContainerToProgram, may need newer version of nvJitLink library"


def test_command_reads_a_file(machine, tmp_path):
    path = tmp_path / "from powershell.txt"
    path.write_bytes(CHOLESKY.replace("\n", "\r\n").encode("utf-16"))
    done = machine.cli("explain", path)
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("shared-memory", "1,299,600", "101,376", "159x159"))


def test_command_reads_standard_input_and_writes_json(machine):
    done = machine.cli("explain", "--json", input=LINKER)
    report = json.loads(done.stdout)
    assert (done.returncode, report["schema"]) == (0, 1)
    [finding] = report["findings"]
    assert set(finding) == {"code", "summary", "fix", "facts", "certain", "severity"}
    assert finding["code"] == "linker-older-than-code"


def test_command_says_when_nothing_is_recognised(machine):
    done = machine.cli("explain", input="CUDA out of memory")
    assert (done.returncode, "Nothing" in done.stdout) == (1, True)
    done = machine.cli("explain", "--json", input="")
    assert (done.returncode, json.loads(done.stdout)) == (1, {"schema": 1, "findings": []})


@pytest.mark.parametrize("argument", ["no-such.log", ".", "--no-such-option"])
def test_command_refuses_wrong_usage(machine, argument):
    done = machine.cli("explain", argument)
    assert (done.returncode, done.stdout) == (2, "")
    assert argument in done.stderr
    assert "Traceback" not in done.stderr


def test_our_own_errors_never_guess(machine):
    machine.install(*pair("12.8"))
    for text in ("the CUDA include folder could not be detected", "no kernel image on this device"):
        assert machine.refusal(f"cujitfix.compile('#error {text}', arch=80, name='kernel')")[0] == "source-error"
    ptx = b".version 7.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n"
    assert machine.refusal(f"cujitfix.link([{ptx}], arch=90)")[0] == "invalid-input"
