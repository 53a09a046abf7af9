"""Two real torchrun agents with two Gloo ranks each, and a fault on a rank chosen at random."""

import shutil
import sys

import pytest
from support.clusters import PATIENCE, Namespace
from support.launching import GPUWHY, until
from support.planted import JOB, any_rank, assert_names, first_finding

import gpuwhy

pytestmark = pytest.mark.slow
HOLD_PORT = (
    "import socket, time; s = socket.create_server(('127.0.0.1', 29500)); print('held', flush=True); time.sleep(999)"
)


@pytest.fixture
def network():
    with Namespace() as namespace:
        yield namespace


@pytest.fixture
def start_agent(network, torch_python, tmp_path):
    def start(node, *arguments, options=()):
        torchrun = [torch_python, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
        torchrun += [f"--node-rank={node}", "--master-addr=127.0.0.1", "--master-port=29500"]
        words = [*GPUWHY, "run", "--record", tmp_path / "records", *options, "--", *torchrun, JOB, *arguments]
        return network.start(words, tmp_path / f"agent{node}.log", {"SLURMD_NODENAME": f"n{node + 1}"})

    return start


@pytest.mark.parametrize("fault", ["exception", "sigkill", "sleep", "skip"])
def test_records_and_plain_logs_name_the_rank(start_agent, tmp_path, fault):
    rank = any_rank()
    timeout = 15 if fault in ("sleep", "skip") else 600
    agents = [start_agent(node, fault, rank, "--timeout", timeout) for node in (0, 1)]
    assert all(agent.wait(PATIENCE) for agent in agents)
    assert_names(tmp_path / "records", fault, rank, f"n{rank // 2 + 1}", with_line=fault != "sleep")

    (tmp_path / "plain").mkdir()
    for node, output in enumerate(tmp_path.glob("records/*/output.log")):
        shutil.copy(output, tmp_path / "plain" / f"machine{node}.log")
    report = gpuwhy.explain(tmp_path / "plain")
    assert report.findings[0].where.rank == rank


@pytest.mark.parametrize("fault", ["sleep", "skip", "other"])
def test_a_stall_is_named_and_ended(start_agent, tmp_path, fault):
    rank = any_rank()
    agents = [start_agent(node, fault, rank, options=("--stall", "12s", "--on-stall", "kill")) for node in (0, 1)]
    assert all(agent.wait(PATIENCE) for agent in agents)
    finding = assert_names(tmp_path / "records", fault, rank, f"n{rank // 2 + 1}")
    assert finding.confidence == "certain"
    assert any("flight" in evidence.source for evidence in finding.evidence)
    printed = "".join(path.read_text() for path in tmp_path.glob("agent*.log"))
    assert printed.count("error[") == 1 and f"rank {rank}" in printed
    assert "deprecated" not in printed


def test_a_port_in_use(network, start_agent, tmp_path):
    network.start([sys.executable, "-c", HOLD_PORT], tmp_path / "holder.log")
    until((tmp_path / "holder.log").read_text)
    assert start_agent(0, "none", 0).wait(PATIENCE)
    finding = first_finding(tmp_path / "records")
    assert (finding.cause, finding.confidence, finding.where.host) == ("dist.rendezvous", "certain", "n1")


def test_a_healthy_job_is_left_alone(start_agent, tmp_path):
    agents = [start_agent(node, "none", 0, options=("--stall", "12s", "--on-stall", "kill")) for node in (0, 1)]
    assert [agent.wait(PATIENCE) for agent in agents] == [0, 0]
    assert not gpuwhy.explain(tmp_path / "records").failed
