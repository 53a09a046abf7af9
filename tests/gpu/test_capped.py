"""The ledger and the command that fits, for jobs that cap their own memory. They may run side by side."""

import subprocess
from pathlib import Path

import pytest
from support.launching import GPUWHY
from support.proving import Proof

pytestmark = pytest.mark.gpu
JOBS = Path(__file__).with_name("jobs")


@pytest.mark.parametrize(
    ("words", "summary", "changed"),
    [
        pytest.param("compiled --batch-size 1024", "activations", "--batch-size", id="inductor"),
        pytest.param("checkpointed --batch-size 1024", "activations", "--batch-size", id="recomputed_in_backward"),
        pytest.param("convolved --batch-size 600", "activations", "--batch-size", id="cudnn_benchmark"),
        pytest.param("plain --seq-len 131072", "activations", "--seq-len", id="length"),
        pytest.param("wide", "weights, gradients and AdamW need", "--optimizer sgd", id="optimizer"),
        pytest.param("jax --batch-size 1024", "", "--batch-size", id="jax"),
    ],
)
def test_the_cure_runs(launch, monkeypatch, words, summary, changed):
    monkeypatch.setenv("GPUWHY_HOOK_FAULTS", "1")
    result, report = launch("capped.py", *words.split())
    print(result.stderr[-4000:])
    other = sum(share["bytes"] for share in report["memory"] if share["kind"] == "other")
    assert summary in report["findings"][0]["summary"] and "a fault in the hook" not in result.stderr
    assert other < sum(share["bytes"] for share in report["memory"]) * 0.05

    record = Path(report["error"]["source"]).parent
    words = [*GPUWHY, "prove", "--yes", "--format", "json", "--budget", "150s", str(record)]
    proof = Proof(subprocess.run(words, cwd=JOBS, capture_output=True, text=True))

    assert changed in proof.report["findings"][0]["fix"][0]["text"]
    subprocess.run(proof.command, shell=True, cwd=JOBS, check=True, timeout=120)
