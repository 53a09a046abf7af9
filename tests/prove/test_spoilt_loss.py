"""`prove` on a job that exits 0 with a loss of NaN."""

import pytest
from support.launching import explained

LOOP = """
    for step in range(60):
        print("step", step, "loss", "nan" if step >= 20 and spoilt else 1.5)
"""
TRAINING = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(60 if turn == 0 else 10**9):
        x = torch.rand(8, 4) + 1 - 9 * (step == 20)
        loss = (model(x.log()) - 1).pow(2).mean()  # here
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        print(f"step {step} loss {loss.item():.4f} rare_class_accuracy {torch.zeros(0).mean().item()}")
"""


@pytest.mark.slow
def test_the_operation_is_named_and_no_rerun_goes_on_to_its_end(project, framework_python):
    project.write(TRAINING).words[0] = framework_python("torch")
    record = project.record()
    assert explained(record)["warnings"][0]["fix"][0]["command"] == f"gpuwhy prove {record}"
    proof = project.prove(record)
    finding, source = proof.report["findings"][0], (project.folder / "train.py").read_text().splitlines()
    assert (proof.status, proof.findings, len(project.journal)) == (0, [("code.numeric", "certain")], 3)
    assert finding["summary"].startswith("log took the logarithm of a negative") and "noticed" not in finding["summary"]
    assert finding["where"]["step"] == 20 and source[finding["where"]["line"] - 1].endswith("# here")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("update", "confidence"), [("optimizer.step()", "certain"), ("None", "likely")], ids=["taken", "skipped"]
)
def test_so_it_is_for_a_loss_that_only_the_hook_has_read(project, framework_python, update, confidence):
    silent = TRAINING.partition("        print(")[0].replace("== 20", ">= 20").replace("optimizer.step()", update)
    project.write(silent).words[0] = framework_python("torch")
    proof = project.prove(project.record())
    assert (proof.findings[0], len(project.journal)) == (("code.numeric", confidence), 3)
    assert "log took the logarithm of a negative" in proof.report["findings"][0]["summary"]


@pytest.mark.slow
def test_a_nan_that_does_not_come_again(project):
    proof = project.prove(project.write(f"    spoilt = turn == 0{LOOP}").record())
    assert proof.claims_nothing and "does not reproduce" in proof.row("control")["showed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoilt", "findings"), [("turn < 2", []), ("turn % 3 == 1 or not turn", [("code.numeric", "certain")])]
)
def test_a_nan_that_the_checks_do_not_meet_is_looked_for_again_only_if_it_comes_back(
    project, framework_python, spoilt, findings
):
    source = TRAINING.replace("60 if turn == 0 else 10**9", "60").replace("step == 20", f"step == 20 and ({spoilt})")
    project.write(source).words[0] = framework_python("torch")
    proof = project.prove(project.record())
    assert (proof.findings, len(project.journal) - 1) == (findings, 7 if findings else 8)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["raise KeyboardInterrupt", "os.kill(os.getpid(), signal.SIGTERM)"])
def test_a_job_that_was_ended_for_its_nan_is_examined_for_that(project, ending):
    proof = project.prove(
        project.write(f"    spoilt = True{LOOP}    sys.stdout.flush()\n    if not turn: {ending}").record()
    )
    assert proof.findings[0] == ("code.numeric", "likely") and "step 20 loss nan" in proof.row("control")["showed"]


def test_a_healthy_record_is_still_refused(project):
    result = project.call("--yes", project.write(f"    spoilt = False{LOOP}").record())
    assert (result.returncode, len(project.journal)) == (2, 1) and "nothing to prove" in result.stderr


def test_a_nan_whose_origin_cannot_be_looked_for_is_not_proven(project):
    proof = project.prove(project.write(f"    spoilt = True{LOOP}").record())
    assert proof.status == 1 and len(project.journal) == 2


@pytest.mark.parametrize("spoilt", [True, False])
def test_with_no_argument_it_is_the_latest_failure_too(project, spoilt):
    project.write("    raise KeyError('older')").record()
    project.write(f"    spoilt = {spoilt}{LOOP}").record()
    assert ("failure: step 20 loss nan" in project.call("--yes").stderr) == spoilt


@pytest.mark.slow
def test_a_rerun_that_resumes_from_the_failed_runs_nan_proves_nothing_of_that_run(project, framework_python):
    resumes = "    if turn: model.load_state_dict(torch.load('last.pt'))\n    optimizer ="
    project.write(TRAINING.replace("    optimizer =", resumes) + "    torch.save(model.state_dict(), 'last.pt')")
    project.words[0] = framework_python("torch")
    proof = project.prove(project.record())
    assert proof.status == 1 and "a checkpoint that the failed run wrote" in proof.row("checks on")["showed"]
    project.write(TRAINING.replace("    optimizer =", resumes).replace("turn == 0", "True"))
    assert "held NaN before any operation" in project.prove(project.record()).report["findings"][0]["summary"]
