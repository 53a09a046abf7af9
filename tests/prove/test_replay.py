"""A convolution is replayed from a log's numbers. The PyTorch that fails is a stand-in; the one that passes is real."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.fake_nvml import GIB

from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.facts import Convolution
from gpuwhy.prove import sizing

LOG = Path(__file__).with_name("fixtures") / "convolution.txt"
TORCH = """
import os, sys
from unittest.mock import MagicMock
sys.path.append({support!r})
from fake_gpu import allocate, await_sample

def conv2d(data, *_):
    allocate(1 << 30)
    await_sample(f'"pid":{{os.getpid()}},')
    env, card = os.environ, int(os.environ["CUDA_VISIBLE_DEVICES"].split(",")[0])
    with open("journal", "a") as journal:
        print(sys.argv[1], file=journal)
    if {fails}:
        raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
    return MagicMock()

sys.modules["torch"] = MagicMock(conv2d=conv2d, __version__="2.4.0")
"""


@pytest.fixture
def replay(project, monkeypatch):
    def replayed(fails, log=LOG, **variables):
        site = project.folder / "site"
        (site / "torch-2.4.0.dist-info").mkdir(parents=True)
        (site / "torch.py").write_text(TORCH.format(support=str(LOG.parents[2] / "support"), fails=fails))
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
        return project.prove("--python", sys.executable, log, **variables)

    return replayed


def edited(project, *pairs):
    text = LOG.read_text()
    for old, new in pairs:
        text = text.replace(old, new)
    (project.folder / "edited.txt").write_text(text)
    return project.folder / "edited.txt"


def test_failing_on_none_points_at_something_earlier(replay, project, machine):
    machine.add_gpus(2)
    proof = replay(False)
    assert proof.claims_nothing and "stack.arch" in proof.ruled_out
    assert "something earlier" in proof.report["findings"][0]["summary"]
    assert [row["outcome"] for row in proof.report["experiments"]] == ["passed"] * 2
    assert project.journal[0]["input_shape"] == [4, 16, 48, 32] and project.journal[0]["dilation"] == [2, 2]
    assert not (project.folder / "executed").exists()


@pytest.mark.slow
def test_failing_on_one_points_at_that_card(replay, machine):
    machine.add_gpus(2)
    proof = replay("card == 1")
    assert (proof.status, proof.findings, proof.command) == (0, [("hardware.fault", "certain")], None)
    assert proof.report["findings"][0]["where"]["gpu_uuid"] == machine.uuid(1)


@pytest.mark.slow
def test_failing_on_all_points_at_the_stack(replay, machine):
    machine.add_gpus(2)
    proof = replay(True)
    assert proof.claims_nothing and all(cause.startswith("stack.") for cause, _ in proof.findings[:3])


@pytest.mark.slow
@pytest.mark.parametrize("turns", ["(1,)", "(1, 2)", "range(1, 999, 3)"], ids=["once", "twice", "sometimes"])
def test_a_replay_that_also_passes_does_not_point_at_the_build(replay, machine, turns):
    machine.add_gpus(1)
    proof = replay(f"len(open('journal').readlines()) in {turns}")
    assert proof.claims_nothing and "stack.arch" in proof.ruled_out - {cause for cause, _ in proof.findings}


def test_a_busy_card_is_left_alone(replay, machine):
    machine.add_gpus(2).hold(0, GIB)
    proof = replay(False)
    assert [row["change"] for row in proof.report["experiments"]] == ["the convolution alone on GPU 1"]
    assert "is in use" in proof.report["unchecked"][0]["why"] and not proof.ruled_out


def test_sizes_are_capped_by_free_memory(replay, project, machine):
    machine.add_gpus(1, total=8 * GIB)
    proof = replay(False, edited(project, ("4, 16, 48, 32", "999999999, 16, 40000, 40000")))
    batch, channels, height, width = project.journal[0]["input_shape"]
    assert (batch, channels) == (1, 16) and GIB // 4 < channels * height * width * 4 < 2 * GIB
    assert "cut to" in proof.report["experiments"][0]["change"] and not proof.ruled_out


@pytest.mark.parametrize(
    "pair", [("stride = [1, 1", "stride = [0, 1"), ("groups = 1", "groups = 3"), ("DATA_FLOAT", "DATA_exit")]
)
def test_numbers_that_describe_no_convolution_are_refused(project, machine, pair):
    result = project.call(edited(project, pair))
    assert result.returncode == 2 and "describe no convolution" in result.stderr


def test_a_log_never_gives_the_command(project):
    (project.folder / "log.txt").write_text(
        "$ touch executed\nRuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"
    )
    result = project.call("log.txt", "--yes")
    assert result.returncode == 2 and "-- COMMAND" in result.stderr and not (project.folder / "executed").exists()


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_the_script_with_real_pytorch(framework_python, dimensions):
    call = next(fact for fact in read_inputs([str(LOG)]) if isinstance(fact, Convolution))
    same = {"padding": 2, "stride": 1, "dilation": 2}
    call = call._replace(
        input_shape=(4, 16, *[12] * dimensions),
        weight_shape=(8, 16, *[3] * dimensions),
        **{name: (value,) * dimensions for name, value in same.items()},
    )
    script = Path(sizing.__file__).with_name("scripts") / "convolution.py"
    printed = subprocess.check_output([framework_python("torch"), script, sizing.argument(call, "cpu")], text=True)
    assert json.loads(printed.partition("output ")[2]) == [4, 8, *[12] * dimensions]
