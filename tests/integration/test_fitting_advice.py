"""What `fix` would fetch, and the lines that are printed, suit the GPU, the driver and the other packages."""

import http.server
import json
import os
import threading

import pytest

from support.downloads import check, nvjitlink, nvrtc, pair
from support.parts import RUNTIME_12_4, findings_of


def plan(machine, *flags, **variables):
    return machine.cli("fix", "--dry-run", *flags, **variables).stdout


def commands(machine):
    return [step["command"] for step in json.loads(machine.cli("doctor", "--quick", "--json").stdout)["next"]]


def linked_to(path, *sonames):
    """A library that needs these."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in sonames:
        check("gcc", "-shared", f"-Wl,-soname,{name}", "-o", path.with_name(name), "-xc", "/dev/null")
    check(
        "gcc", "-shared", "-o", path, "-xc", "/dev/null", "-xnone", "-Wl,--no-as-needed", *map(path.with_name, sonames)
    )
    for name in sonames:
        path.with_name(name).unlink()


@pytest.mark.parametrize(
    ("driver", "gpu", "wheel"),
    [
        ("12.8", 61, "cu12==9.*,<9.11"),
        ("13.0", 70, "cu12==9.*,<9.11"),
        ("12.8", 75, "cu12==9.* "),
        ("13.0", 89, "cu13==9.* "),
    ],
)
def test_cudnn_suits_the_gpu(machine, driver, gpu, wheel):
    assert f"nvidia-cudnn-{wheel}" in plan(machine.driver(driver, gpu), "--add", "cudnn")


def test_nothing_of_a_major_that_dropped_the_gpu_is_fetched(machine):
    machine.driver("13.0", 61).pretend("onnxruntime-gpu", "1.30.0")
    linked_to(machine.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so", "libcudart.so.13")
    report = json.loads(machine.cli("doctor", "--quick", "--json").stdout)
    assert not report["repair"] and "sm_61" in findings_of(report, "arch-unsupported")[0]["summary"]


def test_onnx_runtime_for_cuda_11_gets_that_majors_cudnn(machine):
    machine.driver("12.8", 86).pretend("onnxruntime-gpu", "1.18.0")
    linked_to(machine.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so", "libcudart.so.11.0", "libcudnn.so.8")
    assert "nvidia-cudnn-cu11==8.*" in plan(machine) and "cu12" not in plan(machine)


@pytest.mark.parametrize("driver", ["12.2", "12.4", "12.8"])
def test_jax_gets_a_sound_ptxas_and_no_cuda_11(machine, driver):
    said = plan(machine.driver(driver, 86).pretend("jax-cuda12-plugin", "0.6.0"))
    assert ("nvidia-cuda-nvcc-cu12==12.8.*" in said or "nvidia-cuda-nvcc-cu12==12.9.*" in said) and "cu11" not in said


def test_what_the_store_has_is_not_announced_as_a_download(machine, wheelhouse):
    machine.install("pip", nvrtc("12.4")).driver("12.4", 89)
    assert "MB to download" in plan(machine)
    assert machine.cli("fix", "--yes", "--wheels", wheelhouse(nvjitlink("12.4"))).returncode == 0
    next((machine.home / ".local/share/cujitfix/store/v1/environments").glob("*.json")).unlink()
    assert "(already there)" in plan(machine) and "download" not in plan(machine)


def test_the_installers_output_is_safe_to_paste(machine):
    class Empty(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Empty) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        url = f"http://me:SECRET@127.0.0.1:{index.server_port}/simple?token=SECRET"
        machine.install("pip").pretend_torch("12.8").driver("12.8", 89)
        done = machine.cli("fix", "--yes", PIP_CONFIG_FILE=os.devnull, PIP_INDEX_URL=url, PIP_FIND_LINKS=machine.home)
        index.shutdown()
    said = done.stdout + done.stderr
    assert "token=***" in said and "links: ~" in said and "SECRET" not in said and str(machine.home) not in said


def test_pytorchs_companions_keep_their_versions(machine):
    machine.install(*pair("13.0"), "pip").driver("12.8", 89).pretend_torch("13.0").pretend("torchaudio", "2.11.0+cu130")
    assert "torch==2.11.0" in commands(machine)[0] and "torchaudio==2.11.0" in commands(machine)[0]


def test_a_jetson_is_offered_no_build_that_lacks_it(machine):
    script = """
        import cujitfix.system.linux
        from cujitfix.catalog.packages.torch import ROWS
        from cujitfix.repair.builds import other_build
        cujitfix.system.linux.PROCESSOR = "aarch64"
        show([bool(other_build(ROWS[0], 12, [arch], 12)) for arch in (86, 87)])
    """
    assert machine.pretend_torch("13.0").value(script) == [True, False]


def test_each_cupy_is_dealt_with_by_its_own_installer(machine):
    machine.install("pip", *pair("12.8")).pretend("cupy-cuda12x", "13.6.0").pretend("cupy", "13.6.0")
    (machine.site / "cupy-13.6.0.dist-info/INSTALLER").write_text("conda")
    (machine.site / "cupy_cuda12x-13.6.0.dist-info/INSTALLER").write_text("pip\n")
    conda = "conda install -c conda-forge --force-reinstall cupy cuda-version=12.9"
    assert f"{conda} --download-only && python -m pip uninstall -y cupy-cuda12x && {conda}" in commands(machine)


def test_conda_is_never_given_a_pypi_name_nor_a_compiler_that_nvcc_refuses(machine):
    script = """
        from cujitfix.remedies import ChangePackages, InstallSystemPackage
        from cujitfix.repair.wording import step_for
        remedies = ChangePackages(reinstall=("nvidia-nccl-cu12==2.21.5",)), InstallSystemPackage("compiler", newest_gcc=14)
        show([step_for(remedy).command for remedy in remedies])
    """
    (machine.install("pip").prefix / "conda-meta").mkdir()
    (machine.prefix / "conda-meta/cuda-nvrtc-12.8.93-0.json").touch()
    wheel, compiler = machine.value(script)
    assert wheel.startswith("python -m pip ") and compiler == "conda install -c conda-forge 'gcc<15' 'gxx<15'"


def test_advice_that_has_been_followed_is_not_given_again(machine):
    fails = "import cujitfix; raise OSError('libcudart.so.12: cannot open shared object file')"
    assert "`cujitfix fix --add libcudart.so.12`" in machine.install(RUNTIME_12_4).run(fails).stderr
    assert machine.cli("fix", "--yes", "--add", "libcudart.so.12").returncode == 0
    said = machine.run(fails).stderr.partition("cujitfix explains")[2]
    assert "could not cure" in said and "fix --add" not in said and "import cujitfix" not in said
