"""Failures that depend on a variable, or on the GPU chosen. Each cure must be found within six runs."""

import json
import os
import subprocess

import jsonschema
import pytest
from support.fake_nvml import GIB
from support.proving import CUDNN_FAILED

from gpuwhy import report

TF_HANDLE = "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"
NCCL_FAILED = "NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error, NCCL version 2.20.5"
FAILS_ON_CARD = "use(0)\nif cards[0] == {}: raise RuntimeError(CUDNN_FAILED)"


@pytest.mark.parametrize(
    ("error", "name", "value", "cause"),
    [
        (TF_HANDLE, "TF_FORCE_GPU_ALLOW_GROWTH", "true", "memory.preallocated"),
        pytest.param(
            CUDNN_FAILED, "XLA_PYTHON_CLIENT_PREALLOCATE", "false", "memory.preallocated", marks=pytest.mark.slow
        ),
        pytest.param(NCCL_FAILED, "NCCL_P2P_DISABLE", "1", "dist.p2p", marks=pytest.mark.slow),
        pytest.param(NCCL_FAILED, "NCCL_SHM_DISABLE", "1", "host.shm", marks=pytest.mark.slow),
        pytest.param(NCCL_FAILED, "NCCL_IB_DISABLE", "1", "dist.network", marks=pytest.mark.slow),
    ],
    ids=["tensorflow", "jax", "p2p", "shm", "infiniband"],
)
def test_a_failure_that_a_variable_cures(project, machine, error, name, value, cause):
    machine.add_gpus(1)
    proof = project.write(f"use(0)\nif env.get({name!r}) != {value!r}: raise RuntimeError({error!r})").prove_command()
    assert (proof.status, proof.findings) == (0, [(cause, "certain")])
    assert project.first_run_with(lambda variables: name in variables) <= 6
    changed = [name in variables for variables in project.journal]
    assert (changed[-7:], changed.count(True)) == ([True, *[True, False] * 3], 5)
    assert (
        subprocess.run(
            proof.command.replace("train.py", f"-c 'import os; os.environ[\"{name}\"]'"), shell=True
        ).returncode
        == 0
    )


@pytest.mark.slow
def test_a_shadowing_library_keeps_the_drivers_folder(project, machine):
    machine.add_gpus(1)
    driver = os.environ["LD_LIBRARY_PATH"]
    project.write("use(0)\nif 'cuda-11' in env['LD_LIBRARY_PATH']: raise RuntimeError(CUDNN_FAILED)")
    project.record(LD_LIBRARY_PATH=f"/opt/cuda-11/lib64:{driver}")
    proof = project.prove()
    assert (proof.status, proof.findings) == (0, [("stack.lib_mismatch", "certain")])
    assert project.first_run_with(lambda variables: variables["LD_LIBRARY_PATH"] == driver) - 1 <= 6
    assert proof.command.startswith(f"LD_LIBRARY_PATH={driver} ")
    with open(os.path.join(os.path.dirname(report.__file__), "schema.json")) as schema:
        jsonschema.validate(proof.report, json.load(schema))


@pytest.mark.slow
def test_fragmentation_keeps_the_users_other_options(project, machine):
    machine.add_gpus(1)
    project.write("""
        use(0, size=78 * GIB)
        if env["PYTORCH_CUDA_ALLOC_CONF"] != "max_split_size_mb:64,expandable_segments:True":
            raise RuntimeError("CUDA out of memory. Tried to allocate 4.00 GiB (GPU 0; 80.00 GiB total capacity; "
                               "50.00 GiB already allocated; 1.00 GiB free; 77.50 GiB reserved in total by PyTorch)")
    """)
    proof = project.prove_command(PYTORCH_CUDA_ALLOC_CONF="max_split_size_mb:64")
    assert (proof.status, proof.findings) == (0, [("memory.exhausted", "certain")])
    assert "expandable_segments:True" in proof.command
    assert project.first_run_with(lambda variables: "expandable" in variables["PYTORCH_CUDA_ALLOC_CONF"]) <= 6


def test_a_bad_card_among_equals(project, machine):
    machine.add_gpus(2)
    project.write(FAILS_ON_CARD.format(1)).record(CUDA_VISIBLE_DEVICES="1")
    proof = project.prove()
    assert (proof.status, proof.findings) == (0, [("hardware.fault", "certain")])
    assert proof.report["findings"][0]["where"]["gpu_uuid"] == machine.uuid(1)
    assert project.first_run_with(lambda variables: variables["CUDA_VISIBLE_DEVICES"] == "0") - 1 <= 6
    assert "CUDA_VISIBLE_DEVICES=0 " in proof.command


@pytest.mark.slow
def test_a_job_that_asks_for_device_2_keeps_its_number_of_gpus(project, machine):
    neighbour = machine.add_gpus(4).hold(2, 79 * GIB)
    project.write("""
        use(0, 2, size=GIB // 4)
        if cards[2] == 2:
            raise RuntimeError("Caught RuntimeError in replica 1 on device 2.\\nRuntimeError: " + CUDNN_FAILED)
    """)
    proof = project.prove_command()
    assert (proof.status, proof.findings) == (0, [("memory.taken", "certain")])
    assert project.first_run_with(lambda variables: "CUDA_VISIBLE_DEVICES" in variables) <= 6
    assert "CUDA_VISIBLE_DEVICES=0,2,1,3 " in proof.command
    assert os.path.exists(f"/proc/{neighbour}")


@pytest.mark.slow
def test_with_no_spare_card_the_order_is_changed(project, machine):
    machine.add_gpus(2)
    project.write("""
        use(0, 1)
        device = cards.index(1)
        raise RuntimeError(f"Caught RuntimeError in replica 1 on device {device}.\\nRuntimeError: " + CUDNN_FAILED)
    """)
    proof = project.prove_command()
    assert "followed GPU 1" in proof.row("in the order 1, 0")["showed"]
    assert proof.claims_nothing and proof.findings[0][0] == "hardware.fault"


@pytest.mark.slow
def test_a_card_of_another_model_is_only_a_workaround(project, machine):
    machine.add_gpus(1).add_gpus(1, name="Tesla T4", total=16 * GIB, capability=(7, 5))
    proof = project.write(FAILS_ON_CARD.format(0)).prove_command(CUDA_DEVICE_ORDER="PCI_BUS_ID")
    assert proof.claims_nothing and "CUDA_VISIBLE_DEVICES=1,0 " in proof.command
    assert {"stack.arch", "hardware.fault"} <= {cause for cause, _ in proof.findings}
    assert proof.row("GPU 1 in place of GPU 0")["showed"].startswith("a workaround")


@pytest.mark.slow
def test_no_card_is_tried_that_is_busy_or_outside_the_callers_own(project, machine):
    machine.add_gpus(3).hold(1, GIB)
    proof = project.write(FAILS_ON_CARD.format(0)).prove_command(CUDA_VISIBLE_DEVICES="0,1")
    assert proof.claims_nothing and proof.command is None
    assert {variables["CUDA_VISIBLE_DEVICES"] for variables in project.journal} <= {"0,1", ""}
    assert "another GPU" in [each["what"] for each in proof.report["unchecked"]]


def test_what_changed_since_the_last_good_run_is_undone(project, machine):
    machine.add_gpus(1)
    project.write(f"use(0)\nif env.get('NCCL_SOCKET_IFNAME') == 'docker0': raise RuntimeError({NCCL_FAILED!r})")
    project.record(OMP_NUM_THREADS="1")
    project.record(OMP_NUM_THREADS="2", NCCL_SOCKET_IFNAME="docker0")
    proof = project.prove()
    assert (proof.status, proof.findings) == (0, [("dist.network", "certain")])
    assert [row["change"] for row in proof.report["experiments"]][1:] == [
        "NCCL_SOCKET_IFNAME unset, as in the last good run"
    ]
    assert proof.command.startswith("env -u NCCL_SOCKET_IFNAME ") and "OMP_NUM_THREADS=2" in proof.command


@pytest.mark.slow
def test_a_variable_that_names_no_cause_is_a_workaround(project, machine):
    machine.add_gpus(1)
    project.write("use(0)\nif 'CUDA_MODULE_LOADING' in env: raise RuntimeError(CUDNN_FAILED)").record()
    project.record(CUDA_MODULE_LOADING="EAGER")
    proof = project.prove()
    assert proof.claims_nothing and proof.command.startswith("env -u CUDA_MODULE_LOADING ")


@pytest.mark.slow
def test_forced_ptx_is_a_workaround(project, machine):
    machine.add_gpus(1)
    project.write("""
        use(0)
        if "CUDA_FORCE_PTX_JIT" not in env: raise RuntimeError("CUDA error: device kernel image is invalid")
    """)
    proof = project.prove_command()
    assert proof.claims_nothing and proof.command.startswith("CUDA_FORCE_PTX_JIT=1 ")
    assert project.first_run_with(lambda variables: "CUDA_FORCE_PTX_JIT" in variables) <= 6


@pytest.mark.slow
@pytest.mark.parametrize(("fails", "proven"), [("'cudnn-9.12' in env['LD_LIBRARY_PATH']", True), ("True", False)])
def test_a_shadowing_library_that_reads_as_a_missing_one(project, machine, fails, proven):
    machine.add_gpus(1)
    project.write(f"use(0)\nif {fails}: raise RuntimeError('cudnn_status: CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED')")
    proof = project.prove_command(LD_LIBRARY_PATH=f"/opt/cudnn-9.12:{os.environ['LD_LIBRARY_PATH']}")
    assert (("stack.lib_mismatch", "certain") in proof.findings) == bool(proof.command) == proven
