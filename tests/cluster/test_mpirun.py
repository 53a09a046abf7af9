"""Open MPI's mpirun as a plain launcher of four Gloo ranks."""

import pytest
from support.clusters import PATIENCE, Namespace, require
from support.launching import GPUWHY
from support.planted import JOB, any_rank, assert_names

pytestmark = pytest.mark.slow
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--tag-output", "--mca", "oob_tcp_if_include", "lo"]
MPIRUN += ["--oversubscribe", "--host", "localhost:4", "-n", "4"]


@pytest.mark.parametrize("fault", ["exception", "sigkill", "sleep"])
def test_the_records_name_the_rank(torch_python, tmp_path, fault):
    require(MPIRUN[0])
    rank, output = any_rank(), tmp_path / "output"
    watched = [*GPUWHY, "run", "--record", tmp_path / "records", "--stall", "12s", "--on-stall", "kill", "--"]
    with Namespace() as network:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
        assert network.start([*MPIRUN, *watched, torch_python, JOB, fault, rank], output, meeting).wait(PATIENCE)
    assert_names(tmp_path / "records", fault, rank)
    assert output.read_text().count("error[") <= 1
