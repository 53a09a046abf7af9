import sys

import pytest
from support.fake_nvml import machine, nvml_library  # noqa: F401

if sys.platform != "linux":
    collect_ignore = [
        "test_groups.py",
        "test_stall.py",
        "test_stall_killing.py",
        "test_stack_routes.py",
        "test_nodes.py",
        "test_slurm.py",
        "test_torchrun.py",
        "test_mpirun.py",
    ]


@pytest.fixture(scope="session")
def torch_python(framework_python):
    return framework_python("torch")
