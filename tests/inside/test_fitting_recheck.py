"""A smaller batch is a cure only if the unchanged job still runs out of memory."""

import os
import subprocess

import pytest
from support.launching import GPUWHY
from support.proving import Proof

pytestmark = pytest.mark.slow

JOB = """
    import sys, torch, fake_card
    with open("journal", "a+") as journal:
        journal.seek(0)
        turn = journal.read().split().count("600")  # of the unchanged job
        print(sys.argv[2], file=journal)
    fake_card.plug(64 if {fails} else 640)
    model = torch.nn.Sequential(torch.nn.Linear(4, 256), torch.nn.Tanh())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range({steps}):
        model(torch.randn(int(sys.argv[2]), 64, 4)).mean().backward()
        optimizer.step()
"""


def proved(jobs, fails, is_recorded=True, steps="3"):
    jobs.write(JOB.format(fails=fails, steps=steps))
    if is_recorded:
        jobs.run("--batch", "600")
    words = [*GPUWHY, "prove", "--yes", "--format", "json"]
    words += [] if is_recorded else ["--", jobs.python, "train.py", "--batch", "600"]
    proof = Proof(
        subprocess.run(words, cwd=jobs.folder, env=os.environ | jobs.variables, capture_output=True, text=True)
    )
    runs = len((jobs.folder / "journal").read_text().split()) - is_recorded
    assert runs == sum(row["runs"] for row in proof.report["experiments"]) <= 5
    return proof


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_job_that_now_fits_unchanged(jobs, is_recorded):
    proof = proved(jobs, "turn == 0", is_recorded)
    assert (proof.status, proof.findings, proof.command) == (1, [], None)
    assert proof.row("control")["showed"] == "the failure does not reproduce"


def test_one_run_in_three_keeps_its_ledger_and_gets_no_command(jobs):
    proof = proved(jobs, "turn % 3 == 0")
    assert (proof.findings[0][0], proof.command) == ("memory.exhausted", None)
    assert "only sometimes" in proof.row("control")["showed"]
    assert "no proof" in proof.report["experiments"][-1]["showed"]


def test_a_job_that_still_runs_out_is_rechecked_once(jobs):
    proof = proved(jobs, "True")
    assert "--batch" in proof.command and proof.row("control")["runs"] == 1


def test_a_job_that_resumes_after_the_smaller_batchs_work_has_not_passed(jobs):
    proof = proved(jobs, "True", steps="0 if turn and sys.argv[2] == '600' else 3")
    assert "--batch" in proof.command and "still runs out" in proof.report["unchecked"][0]["what"]
