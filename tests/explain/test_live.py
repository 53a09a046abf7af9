import os
import pty
import subprocess
import sys

from support.fake_nvml import machine, nvml_library  # noqa: F401

EXPLAIN = [sys.executable, "-m", "gpuwhy", "explain"]


def test_the_present_state_is_shown_and_decides_nothing(machine):  # noqa: F811
    machine.add_gpus(1, total=16 << 30)
    pid = machine.hold(0, 15 << 30)

    text = subprocess.check_output([*EXPLAIN, "--live"], input="RuntimeError: CUDA error: out of memory", text=True)

    assert "Seen now, not then" in text and f"pid {pid}" in text
    assert "possible: " in text and "likely: " not in text


def test_many_files_get_a_progress_bar_on_a_terminal_only(tmp_path):
    for rank in range(210):
        (tmp_path / f"rank{rank}.log").write_text("step 1\n")
    screen, terminal = pty.openpty()
    variables = {**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}

    subprocess.run([*EXPLAIN, tmp_path], stdout=subprocess.DEVNULL, stderr=terminal, env=variables, check=True)

    assert b"/210" in os.read(screen, 9000)
    assert subprocess.run([*EXPLAIN, tmp_path], capture_output=True).stderr == b""
