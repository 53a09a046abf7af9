"""`check --quick` against gpustat, and the full check against the framework's own first convolution.

    python benchmarks/check.py [PYTHON]

PYTHON is an interpreter whose only framework is PyTorch with CUDA (default: GPUWHY_TEST_TORCH, or this one). Without
a GPU, both tools run on the tests' stand-in for NVML, and the full check is not timed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import GPUWHY, medians, verdict

from gpuwhy.host import nvml

CONVOLUTION = (
    "import torch; x = torch.randn(2, 64, 16, 12, device='cuda');"
    "torch.nn.functional.conv2d(x, torch.randn(64, 64, 3, 3, device='cuda'), padding=2, dilation=2).sum().item()"
)


def stand_in(folder):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.fake_nvml import FakeMachine, build_library

    os.environ.update(FakeMachine(build_library(folder), folder).add_gpus(1).variables)


def main(python):
    path = os.pathsep.join([str(Path(GPUWHY).parent), os.environ["PATH"]])
    gpuwhy, gpustat = shutil.which("gpuwhy", path=path), shutil.which("gpustat", path=path)
    if not gpustat:
        sys.exit("needs gpustat: pip install gpustat")
    check = [gpuwhy, "check", "--python", python]
    real = bool(nvml.snapshot().gpus)
    with tempfile.TemporaryDirectory() as folder:
        if not real:
            stand_in(folder)
        subprocess.run([gpustat], check=True, capture_output=True)
        if subprocess.run([*check, "--quick"], capture_output=True, text=True).stderr:
            sys.exit(f"`gpuwhy check --quick` does not run with {python}")
        ours, theirs = medians([*check, "--quick"], [gpustat], laps=9)
    detail = f"{ours * 1000:.0f} against {theirs * 1000:.0f} ms, on {'a real GPU' if real else 'the stand-in'}"
    holds = verdict("check --quick / gpustat", ours / theirs, at_most=1, detail=detail)
    if real:
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
        ours, theirs = medians(check, [python, "-c", CONVOLUTION], laps=3, check=True)
        detail = f"{ours:.2f} against {theirs:.2f} s"
        holds &= verdict("check / import and one convolution", ours / theirs, at_most=2, detail=detail)
    return holds


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1] if sys.argv[1:] else os.environ.get("GPUWHY_TEST_TORCH", sys.executable)))
