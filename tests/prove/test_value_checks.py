"""The run in which the hook checks indices and numbers: when it is made, and what is taken from it."""

import os

import pytest
from support.launching import explained

ASSERTED = "type('AcceleratorError', (Exception,), {'__module__': 'torch'})('CUDA error: device-side assert triggered')"
TOKEN = {"use": "row", "value": 1002, "limit": 1000, "module": "wte", "step": 1, "file": "model.py", "line": 7}
# What the hook writes on a GPU, where the job's traceback ends at a later line.
_ON_A_GPU = """
    def seen(name, process=1, **fields):
        if "GPUWHY_CHECK" in env:
            with open(f"{env['GPUWHY_INSIDE']}/{name}.{process}.json", "w") as file:
                json.dump(fields, file)
    seen("checks", kinds=["index"])
"""


@pytest.fixture(autouse=True)
def one_gpu(machine):
    machine.add_gpus(1)


def commands(finding):
    return [step["command"] for step in finding["fix"] if step["command"]]


def test_a_cause_that_is_already_certain_gets_its_culprit_in_one_more_run(project):
    project.write(f"""{_ON_A_GPU}
    seen("index", on_gpu=True, **{TOKEN})
    print("Indexing.cu:1308: indexSelectLargeIndex: block: [0,0,0], thread: [0,0,0] "
          "Assertion `srcIndex < srcSelectDimSize` failed.", file=sys.stderr)
    raise {ASSERTED}
    """)
    record = project.record()
    before = explained(record)["findings"][0]
    assert before["confidence"] == "certain" and f"gpuwhy prove {record}" in commands(before)
    proof = project.prove()
    finding = proof.report["findings"][0]
    assert [run.get("GPUWHY_CHECK") for run in project.journal] == [None, None, "index"]
    assert (proof.status, finding["summary"]) == (0, "token id 1002 at step 1, but `wte` has 1,000 rows")
    assert [finding["where"][name] for name in ("module", "step", "file", "line")] == ["wte", 1, "model.py", 7]
    assert commands(finding) == []


def test_a_bare_assertion_may_be_of_a_number(project):
    arrival = {"how": "refused", "operation": "multinomial", "step": 2, "on_gpu": True}
    project.write(f"""{_ON_A_GPU}
    seen("numeric", kind="inf", reason="overflow", operation="exp", dtype="float32", step=2, arrival={arrival})
    raise {ASSERTED}
    """)
    proof = project.prove_command()
    assert (proof.findings, len(project.journal)) == ([("code.numeric", "certain")], 2)


def test_checks_that_find_nothing_leave_the_other_experiments_to_be_made(project):
    proof = project.write(f"{_ON_A_GPU}\n    raise {ASSERTED}").prove_command()
    assert proof.findings[0] == ("code.index", "likely") and "no bad value" in proof.row("checks on")["showed"]
    assert "GPUWHY_CHECK" in project.journal[1] and proof.row("synchronous launches")
    assert not any("gpuwhy prove" in command for command in commands(proof.report["findings"][0]))


def test_a_bad_index_in_a_run_that_failed_otherwise_explains_nothing(project):
    project.write(f"""{_ON_A_GPU}
    seen("index", on_gpu=True, **{TOKEN})
    raise KeyError("loss") if "GPUWHY_CHECK" in env else {ASSERTED}
    """)
    proof = project.prove_command()
    assert proof.status == 1 and proof.report["findings"][0]["where"]["module"] is None


def test_the_rank_that_made_a_nan_is_named_though_another_failed_of_it(project):
    project.write(f"""{_ON_A_GPU}
    seen("numeric", 1, rank=0, kind="NaN", reason="peer", step=2, arrival=dict(how="refused", on_gpu=True))
    seen("numeric", 2, rank=1, kind="inf", reason="overflow", step=2, weight="w", arrival=dict(how="weights"))
    raise {ASSERTED}
    """)
    finding = project.prove_command().report["findings"][0]
    assert (finding["confidence"], finding["where"]["rank"]) == ("certain", 1) and "overflowed" in finding["summary"]


@pytest.mark.parametrize(
    ("fields", "given", "changed"),
    [("growth='900'", "--lr 0.5", "--lr 0.005"), ("dtype='float16'", "--precision fp16", "--precision bf16")],
)
def test_the_fix_for_an_overflow_edits_the_jobs_own_flag(project, fields, given, changed):
    project.words += given.split()
    project.write(f"""{_ON_A_GPU}
    seen("numeric", kind="inf", reason="overflow", {fields}, arrival=dict(how="refused", on_gpu=True))
    raise {ASSERTED}
    """)
    assert commands(project.prove_command().report["findings"][0])[0].endswith(f"train.py {changed}")


@pytest.mark.slow
def test_a_job_that_stops_itself_is_traced_and_explain_says_the_same(project, framework_python, tmp_path):
    (tmp_path / "train.py").write_text(
        "import math, sys, torch\n"
        "weight = torch.nn.Parameter(torch.ones(2))\n"
        "optimizer = torch.optim.SGD([weight], lr=0.1)\n"
        "for step in range(9):\n"
        "    loss = (weight * (3 - step)).log().sum()\n"
        "    if not math.isfinite(loss.item()):\n"
        "        print(f'Loss is {loss.item()}, stopping training')\n"
        "        sys.exit(1)\n"
        "    loss.backward()\n"
        "    optimizer.step()\n"
    )
    project.words[0] = framework_python("torch")
    proof = project.prove_command()
    finding = proof.report["findings"][0]
    assert finding["summary"] == "log took the logarithm of zero, giving -inf in float32 at step 3"
    assert (proof.status, finding["where"]["line"], len(proof.report["experiments"])) == (0, 5, 2)
    seen = next(each["source"] for each in finding["evidence"] if "numeric." in each["source"])
    assert explained(os.path.dirname(os.path.dirname(seen)))["findings"] == [finding]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lookup", "cause"),
    [("x[ids]", "code.index"), ("x.gather(0, ids)", "code.index"), ("x.take(ids)", "code.index"), ("x[9]", "not_gpu")],
)
def test_an_index_that_the_cpu_refuses_is_looked_for_too(project, framework_python, lookup, cause):
    project.write(f"    import torch\n    x, ids = torch.ones(4), torch.tensor([1, 9])\n    {lookup}")
    project.words[0] = framework_python("torch")
    finding = project.prove_command().report["findings"][0]
    assert finding["cause"] == cause and finding["summary"].startswith("index 9") == (cause == "code.index")
