"""Four Gloo ranks with CUDA tensors on one GPU, each under `gpuwhy run`. NCCL refuses two ranks on one card.

All the jobs run at once. They meet through a file and listen on loopback alone.
"""

import json
import os
import subprocess

import pytest
from support.launching import GPUWHY
from support.planted import JOB, WORLD_SIZE, any_rank, assert_names

import gpuwhy
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.collectives import Calls

pytestmark = pytest.mark.gpu
FAULTS = ["exception", "sigkill", "sleep", "skip", "oom", "index"]
WATCH = ["--stall", "20s", "--on-stall", "kill"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def launch(framework_python, tmp_path_factory):
    """Starts a job's tasks, and gives a function that waits for them and returns the folder of their records."""
    root, started = tmp_path_factory.mktemp("jobs"), []

    def start(name, subcommand, options, job=(), world_size=1, **variables):
        words = [*GPUWHY, subcommand, "--record", root / name, *options]
        if job:
            words += [
                "--",
                framework_python("torch"),
                *(str(word).replace("URL", f"file://{root}/{name}.meet") for word in job),
            ]
        shared = (
            os.environ | LOOPBACK | variables | {"XDG_STATE_HOME": str(root / "state"), "WORLD_SIZE": str(world_size)}
        )
        with open(root / f"{name}.out", "ab") as output:
            tasks = [
                subprocess.Popen(words, env=shared | {"RANK": str(rank)}, stdout=output, stderr=output)
                for rank in range(world_size)
            ]
        started.extend(tasks)

        def finished():
            for task in tasks:
                task.wait(120)
            return root / name

        return finished

    yield start
    for task in started:
        task.terminate()


@pytest.fixture(scope="module")
def jobs(launch, alone):
    found = {}
    for fault in FAULTS:
        rank = any_rank()
        job = [JOB, fault, rank, "--device", "cuda", "--meet", "URL"]
        found[fault] = launch(fault, "run", WATCH, job, WORLD_SIZE), rank
    return found


@pytest.mark.parametrize("fault", FAULTS)
def test_the_cause_rank_and_gpu_are_named(jobs, fault):
    finished, rank = jobs[fault]
    finding = assert_names(finished(), fault, rank)
    assert finding.where.gpu == 0 and finding.where.gpu_uuid.startswith("GPU-")
    assert finished().with_suffix(".out").read_text().count("error[") == 1


@pytest.fixture(scope="module")
def alone(launch):
    job, kill = JOB.with_name("nccl_alone.py"), ["--stall", "12s", "--on-stall", "kill"]
    brief = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000"}
    return {
        "timeout": launch("timeout", "run", ["--stall", "1h"], [job, "URL", 3], **brief),
        "stall": launch("stall", "run", kill, [job, "URL", 600]),
    }


@pytest.mark.parametrize("ending", ["stall", "timeout"])
def test_nccls_flight_recorder_is_kept_and_read(alone, ending):
    folder = alone[ending]()
    (history,) = [fact for fact in read_inputs([str(folder)]) if isinstance(fact, Calls)]
    assert [(call.operation, call.done) for call in history.calls] == [("all_reduce", True)] * 3 + [
        ("all_reduce", False)
    ]
    assert gpuwhy.explain(folder).findings[0].cause == "code.stuck"


def test_two_tasks_check_their_node_and_reach_each_other(launch):
    folder = launch("check", "check", ["--quick"], world_size=2)()
    assert "2 of 2 connections between tasks worked, on lo" in gpuwhy.explain(folder).background.notes
    traits = json.loads(next(folder.glob("*/node.json")).read_text())["traits"]
    assert int(traits["GPU count"]) >= 1 and {"driver", "GPU model", "NCCL version"} <= set(traits)
