"""A failure that does not come every time, and causes that the runs contradict."""

import os

import pytest
from support.fake_nvml import GIB

from gpuwhy.causes.registry import CAUSES

VAGUE = "RuntimeError(CUDNN_FAILED)"
NO_IMAGE = "RuntimeError('CUDA error: no kernel image is available for execution on the device')"
ASSERTED = "RuntimeError('CUDA error: device-side assert triggered')"
NO_HANDLE = "RuntimeError('cuDNN error: CUDNN_STATUS_NOT_INITIALIZED')"
CEASED = "the failure does not reproduce"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def one_gpu(machine):
    machine.add_gpus(1)


@pytest.mark.parametrize(
    ("error", "failures", "is_recorded"),
    [(VAGUE, 1, False), slow(VAGUE, 2, True), slow(VAGUE, 2, False), slow(NO_IMAGE, 2, True), slow(ASSERTED, 1, False)],
)
def test_a_job_that_stops_failing_gets_no_cause_and_no_change_after_its_first_pass(
    project, error, failures, is_recorded
):
    project.write(f"if turn < {failures}: raise {error}")
    proof = project.prove(project.record()) if is_recorded else project.prove_command()
    assert (proof.status, proof.findings, proof.command) == (1, [], None)
    assert (proof.row("control")["showed"], proof.row("control")["runs"]) == (CEASED, 7)
    assert len(project.journal) == failures + 7 == is_recorded + sum(row["runs"] for row in proof.report["experiments"])


@pytest.mark.slow
def test_a_job_that_stops_failing_while_a_cure_is_confirmed(project):
    proof = project.write(f"if turn in (0, 2): raise {NO_HANDLE}").prove_command()
    assert (proof.findings, proof.command, proof.row("control")["showed"]) == ([], None, CEASED)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_format_leads_with_that(project, form):
    page = project.write(f"if not turn: raise {NO_IMAGE}").call("--yes", "--format", form, "--", *project.words).stdout
    assert 0 <= page.lower().find(CEASED) < page.find("passed 6 runs in a row")
    assert CAUSES["stack.arch"].title[1:] not in page


@pytest.mark.parametrize("error", [NO_IMAGE, slow(VAGUE)])
def test_one_run_in_three_is_counted_and_not_laid_to_the_build(project, error):
    proof = project.write(f"if turn % 3 == 0: raise {error}").prove_command()
    assert proof.claims_nothing and proof.command is None and "stack.arch" in proof.ruled_out
    assert not any(CAUSES[cause].fails_every_time for cause, _ in proof.findings)
    assert "only sometimes" in proof.row("control")["showed"] and "passed" in proof.row("control")["outcome"]
    assert "does not know" not in str(proof.report["unchecked"])


def test_the_same_error_every_time_is_the_builds(project):
    assert project.write(f"raise {NO_IMAGE}").prove_command().findings == [("stack.arch", "certain")]


@pytest.mark.slow
def test_the_cause_that_is_left_over_is_not_made_likely(project):
    project.write(
        "if turn % 3 == 0: raise RuntimeError('CUDA driver version is insufficient for CUDA runtime version')"
    )
    proof = project.prove(project.record())
    assert proof.claims_nothing and proof.findings[0][0] == "stack.driver_broken"


@pytest.mark.slow
def test_a_cure_that_is_beyond_chance_proves_even_a_cause_that_should_fail_every_time(project):
    project.write(f"use(0)\nif 'cuda-11' in env['LD_LIBRARY_PATH'] and turn % 5: raise {NO_HANDLE}")
    proof = project.prove_command(LD_LIBRARY_PATH=f"/opt/cuda-11/lib64:{os.environ['LD_LIBRARY_PATH']}")
    assert proof.findings == [("stack.lib_mismatch", "certain")] and "stack.lib_mismatch" not in proof.ruled_out


@pytest.mark.slow
def test_a_neighbour_is_not_blamed_for_what_an_idle_card_repeats(project, machine):
    machine.add_gpus(1).hold(0, 79 * GIB)
    proof = project.write(f"use(0, size=GIB // 4) if cards else None\nraise {NO_HANDLE}").prove_command()
    assert proof.row("idle GPU 1")["showed"].startswith("not the card")
    assert "memory.taken" in proof.ruled_out - {cause for cause, _ in proof.findings}
