"""Eight real ranks in several process groups, of which two stop."""

import subprocess
from pathlib import Path

import pytest
from support.launching import command
from support.simulated_hangs import named

import gpuwhy

pytestmark = pytest.mark.slow
JOB = str(Path(__file__).parent / "jobs" / "groups.py")
BOTH_STOP = "2"  # a seed with which neither planted rank is held up by the other first


@pytest.mark.parametrize(("fault", "backend"), [("sleep", "gloo"), ("gil", "gloo"), ("sleep", "nccl2")])
def test_both_are_named_and_the_job_is_ended(torch_python, tmp_path, fault, backend):
    is_new = [torch_python, "-c", "import torch; assert torch.__version__ >= '2.16'"]
    if backend == "nccl2" and subprocess.run(is_new, capture_output=True).returncode:
        pytest.skip("needs PyTorch 2.16")
    options = ("--record", "records", "--stall", "8s", "--on-stall", "kill")
    words = command([torch_python, JOB, fault, BOTH_STOP, backend], *options)
    assert subprocess.run(words, cwd=tmp_path, capture_output=True, timeout=300).returncode
    stopped = {int(path.name.partition("-")[2]) for path in tmp_path.glob("stopped-*")}
    assert len(stopped) == 2 and named(gpuwhy.explain(tmp_path / "records")) == stopped
    assert list(tmp_path.glob(f"records/*/flight/{backend}_rank_*"))
