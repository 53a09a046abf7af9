"""What must never be taken for a cure, or for a proof."""

import pytest

PREALLOCATES = "env.get('XLA_PYTHON_CLIENT_PREALLOCATE') != 'false'"
NO_HANDLE = "RuntimeError('cuDNN error: CUDNN_STATUS_NOT_INITIALIZED')"


@pytest.fixture(autouse=True)
def one_gpu(machine):
    machine.add_gpus(1)


@pytest.mark.slow
def test_a_job_that_always_fails(project):
    proof = project.write("use(0) if cards else None\nraise RuntimeError(CUDNN_FAILED)").prove_command()
    assert proof.claims_nothing and proof.command is None
    assert len(proof.report["experiments"]) == len(project.journal) >= 6  # each change once


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_coin_toss(project, seed):
    project.write(f"if turn == 0 or random.Random(f'{seed} {{turn}}').random() < 0.5: raise RuntimeError(CUDNN_FAILED)")
    proof = project.prove_command()
    assert proof.claims_nothing and proof.command is None
    assert any("passed" in row["outcome"] for row in proof.report["experiments"])


@pytest.mark.slow
def test_a_job_that_fails_every_other_time(project):
    proof = project.write(f"if turn % 2 == 0: raise {NO_HANDLE}").prove_command()
    assert proof.claims_nothing and proof.command is None


@pytest.mark.slow
def test_a_failure_that_comes_only_sometimes_needs_more_pairs(project):
    proof = project.write(f"if {PREALLOCATES} and turn % 5 != 0: raise {NO_HANDLE}").prove_command()
    assert (proof.status, proof.findings) == (0, [("memory.preallocated", "certain")])
    assert proof.row("preallocation")["runs"] > 7
    assert "failed the same way" in proof.row("control")["outcome"] and "passed" in proof.row("control")["outcome"]


def test_a_failure_that_does_not_reproduce(project):
    project.write("if turn == 0: raise RuntimeError('CUDA error: no kernel image is available')").record()
    proof = project.prove()
    assert (proof.status, proof.findings, proof.command) == (1, [], None)
    assert [row["showed"] for row in proof.report["experiments"]] == ["the failure does not reproduce"]


def test_the_same_error_at_another_place_is_not_the_same_failure(project):
    project.write("if turn == 0: raise RuntimeError(CUDNN_FAILED)\nraise RuntimeError(CUDNN_FAILED)").record()
    proof = project.prove()
    assert (proof.status, proof.findings) == (1, [])
    assert proof.row("control")["outcome"] == "failed differently 2 of 2"


@pytest.mark.slow
def test_a_different_failure_is_not_a_cure(project):
    proof = project.write(f"raise {NO_HANDLE} if {PREALLOCATES} else KeyError('loss')").prove_command()
    assert proof.claims_nothing and proof.command is None
    assert proof.row("preallocation")["outcome"] == "failed differently"
    assert "memory.preallocated" not in proof.ruled_out


def test_a_silent_fallback_to_the_cpu_is_not_a_cure(project):
    proof = project.write(f"if {PREALLOCATES} and cards:\n    use(0)\n    raise {NO_HANDLE}").prove_command()
    assert proof.claims_nothing and proof.command is None
    assert proof.row("preallocation")["outcome"] == "ran on the CPU"


@pytest.mark.slow
def test_a_stray_write_that_another_layout_hides_is_not_cured(project):
    project.write(f"""
        if "CUDA_LAUNCH_BLOCKING" in env:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        if {PREALLOCATES}:
            raise RuntimeError(CUDNN_FAILED)
    """)
    proof = project.prove_command()
    assert (proof.status, proof.findings[0], proof.command) == (1, ("code.illegal_access", "likely"), None)
    assert proof.row("preallocation")["showed"].startswith("not a fix")


@pytest.mark.slow
def test_a_stray_write_that_cannot_be_looked_for_leaves_a_workaround(project, machine):
    machine.set(driver="550.54.15", cuda=12040)  # too old for a core dump
    proof = project.write(f"if {PREALLOCATES}: raise RuntimeError(CUDNN_FAILED)").prove_command()
    assert proof.claims_nothing and "PREALLOCATE=false" in proof.command
    assert [cause for cause, _ in proof.findings[:2]] == ["memory.preallocated", "code.illegal_access"]


@pytest.mark.slow
def test_preallocation_beside_a_neighbour_is_not_blamed_alone(project, machine):
    machine.hold(0, 50 << 30)
    proof = project.write(f"use(0)\nif {PREALLOCATES}: raise {NO_HANDLE}").prove_command()
    assert proof.status == 1 and "memory.taken" in proof.row("preallocation")["showed"]
