"""`cujitfix.diagnose()` and `!cujitfix fix`, also in a real Jupyter kernel."""

import json

from support import downloads
from support.downloads import CUPY_13, HEADERS_12_9, nvjitlink, nvrtc, pair

# Runs each argument as a cell, and restarts the kernel at an empty one. Shows what each cell printed and displayed.
CLIENT = """
from jupyter_client.manager import KernelManager
manager, results = KernelManager(transport="ipc"), []
manager.start_kernel()
client = manager.client()
client.start_channels()
try:
    for cell in json.loads(os.environ["CELLS"]):
        if not cell:
            manager.restart_kernel(now=True)
        client.wait_for_ready(120)
        result = {"text": ""}
        def note(message):
            content = message["content"]
            result["text"] += content.get("text", "") + "".join(content.get("traceback", ""))
            result.update(content.get("data", {}))
        client.execute_interactive(cell, output_hook=note, timeout=90)
        results.append(result)
finally:
    manager.shutdown_kernel(now=True)
show(results)
"""


def test_a_session_in_a_real_kernel(machine, wheelhouse):
    (machine.site / "jupyter.pth").write_text(str(downloads.installed("ipykernel==7.*")))
    machine.install(nvrtc("12.8"), nvjitlink("12.4"), "pip")
    machine.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheelhouse(nvjitlink("12.8")).as_uri()}
    machine.variables["PATH"] += ":/usr/bin:/bin"
    fix = f"!{machine.python} -m cujitfix fix"
    diagnose = "import cujitfix; cujitfix.diagnose()"
    cells = [diagnose, fix, f"{fix} --yes", diagnose, "", diagnose]
    broken, unasked, fixed, stale, _, restarted = machine.value(CLIENT, CELLS=json.dumps(cells))
    assert "is older than NVRTC" in broken["text/html"] and f">{fix} --yes</pre>" in broken["text/html"]
    assert "Pass --yes" in unasked["text"] and "[y/N]" not in unasked["text"]
    assert "Restart the kernel" in fixed["text"] and "Restart the kernel" in stale["text/html"]
    assert "restart-needed" in stale["text/plain"] and not stale["text/plain"].startswith("Nothing ran")
    assert restarted["text/plain"].startswith("Nothing ran on a GPU") and "estart" not in restarted["text/html"]


def test_the_report_is_data_and_text(machine):
    script = """
        import cujitfix
        report = cujitfix.diagnose()
        show([report.sound, [(type(item) is cujitfix.Finding, item.code) for item in report.findings], str(report)])
    """
    sound, findings, text = machine.install(nvrtc("12.8"), nvjitlink("12.4")).value(script)
    assert not sound and findings[0] == [True, "linker-older-than-code"]
    assert text.startswith(
        f"nvJitLink 12.4.127 is older than NVRTC 12.8.93, whose code it must link.\n  Run: {machine.python} -m cujitfix fix\n"
    )


def test_users_text_stays_text_in_html(machine):
    attack = '<script>alert("`x`")</script><img src=x>'
    machine.install(*pair("12.8"), into=machine.folder / "<b>&").pretend_torch(
        "12.8", body=f"raise ValueError({attack!r})"
    )
    page = machine.value("import cujitfix; show(cujitfix.diagnose()._repr_html_())", PYTHONPATH=machine.folder / "<b>&")
    assert "&lt;script&gt;" in page and "&lt;b&gt;&amp;" in page
    assert not any(tag in page for tag in ("<script", "<img", "<b>"))


def test_a_package_that_came_in_too_early_means_a_restart(machine):
    machine.install(*CUPY_13, *pair("12.9"), *HEADERS_12_9)
    script = "show([item.fix for item in cujitfix.diagnose().findings if item.code == 'already-loaded'])"
    assert machine.value(f"import cujitfix, cupy; {script}") == []
    done = machine.run(f"import cupy, cujitfix; {script}")
    assert '=>["Restart the kernel' in done.stdout, done.stdout + done.stderr
