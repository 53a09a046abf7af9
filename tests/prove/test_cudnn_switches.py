"""PyTorch's own flags are switched inside the job's process, and no file is edited."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuwhy.inside import STARTUP_FOLDER

HOOK = Path(STARTUP_FOLDER)


@pytest.fixture
def job(project, machine):
    """Its `torch` is a stand-in that imports quickly."""
    machine.add_gpus(1)
    (project.folder / "torch" / "backends").mkdir(parents=True)
    (project.folder / "torch" / "__init__.py").write_text("import torch.backends.cudnn")
    (project.folder / "torch" / "backends" / "cudnn.py").write_text("enabled, benchmark = True, False")
    return project.write


def test_cudnn_off_is_a_workaround(job, project):
    job("import torch\nif torch.backends.cudnn.enabled: raise RuntimeError(CUDNN_FAILED)")
    before = {path: path.read_bytes() for path in project.folder.rglob("*.py")}
    proof = project.prove_command()
    assert proof.claims_nothing and proof.row("cuDNN off")["showed"].startswith("a workaround")
    assert project.first_run_with(lambda variables: variables.get("GPUWHY_CUDNN_OFF") == "enabled") <= 6
    assert subprocess.run(proof.command, shell=True).returncode == 0
    assert before == {path: path.read_bytes() for path in project.folder.rglob("*.py")}


@pytest.mark.slow
def test_the_milder_workaround_is_preferred(job, project):
    job("""
        import torch
        torch.backends.cudnn.benchmark = True
        if torch.backends.cudnn.enabled and torch.backends.cudnn.benchmark: raise RuntimeError(CUDNN_FAILED)
    """)
    proof = project.prove_command()
    assert proof.claims_nothing and "GPUWHY_CUDNN_OFF=benchmark " in proof.command
    assert project.first_run_with(lambda variables: variables.get("GPUWHY_CUDNN_OFF") == "benchmark") <= 6


@pytest.mark.slow
def test_a_switch_that_does_not_reach_the_job_shows_nothing(job, project):
    job("raise RuntimeError(CUDNN_FAILED)").words.insert(1, "-E")
    assert project.prove_command().row("cuDNN off")["outcome"] == "was not changed"


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["enabled", "benchmark"])
def test_real_pytorch_and_the_users_own_sitecustomize(framework_python, tmp_path, flag):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    code = f"""
import torch
torch.backends.cudnn.{flag} = True
with torch.backends.cudnn.flags(enabled=True, benchmark=True):
    print(torch._C._get_cudnn_enabled(), torch._C._get_cudnn_benchmark())
"""
    variables = os.environ | {"PYTHONPATH": f"{HOOK}:{tmp_path}", "GPUWHY_CUDNN_OFF": flag}
    printed = subprocess.check_output([framework_python("torch"), "-c", code], env=variables, text=True)
    assert printed.split() == ["theirs", str(flag != "enabled"), str(flag != "benchmark")]


def test_the_hook_alone_changes_nothing(tmp_path):
    code = "import sys; assert not any('gpuwhy' in repr(finder) for finder in sys.meta_path)"
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(HOOK)}).returncode == 0
