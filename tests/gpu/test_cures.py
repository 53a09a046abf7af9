"""Five ways to run out of memory on a real GPU, which must be idle. With no hook, each gets its cure from the log."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
JOBS = Path(__file__).with_name("jobs")


def first_finding(launch, *words):
    result, report = launch("outgrow.py", *words, options=["--no-hook"])
    print(result.stderr[-2500:])
    assert report["findings"][0]["cause"] == "memory.exhausted"
    return report["findings"][0]


@pytest.mark.parametrize(
    ("way", "kind", "cure"),
    [("weights", "weights", "weights alone"), ("optimizer", "optimizer", "8bit"), ("leak", "growth", "grew steadily")],
    ids=["weights", "optimizer", "leak"],
)
def test_no_smaller_batch_is_advised_where_it_would_not_help(launch, way, kind, cure):
    first = first_finding(launch, way, "--batch_size", "4")

    assert (first["kind"], first["where"]["gpu_index"]) == (kind, 0)
    assert cure in first["fix"][0]["text"]
    assert not any("lower the batch" in step["text"] for step in first["fix"][:2])


def test_the_command_with_half_the_batch_passes(launch):
    words = ["--datasets", "coco", "voc", "--batch_size", "16", "--gradient_accumulation_steps", "1"]
    command = first_finding(launch, "activations", *words)["fix"][0]["command"]

    assert command.endswith("activations --datasets coco voc --batch_size 8 --gradient_accumulation_steps 2")
    subprocess.run(["sh", "-c", command], cwd=JOBS, check=True, timeout=120)


def test_an_evaluation_passes_under_no_grad(launch):
    assert "no_grad" in first_finding(launch, "evaluation")["fix"][0]["text"]
    assert launch("outgrow.py", "evaluation", "--no_grad")[0].returncode == 0
