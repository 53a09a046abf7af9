"""The extension in a real Jupyter kernel, with the stand-in for NVML as its machine."""

import sys

import pytest
from support.fake_nvml import machine, nvml_library  # noqa: F401
from support.kernels import kernel

from gpuwhy.model.units import GIB

LOAD = "%load_ext gpuwhy"
ILLEGAL_ACCESS = "raise RuntimeError('CUDA error: an illegal memory access was encountered')"
OUT_OF_MEMORY = "raise RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`')"


@pytest.fixture
def cell(machine, tmp_path):  # noqa: F811
    """Runs a cell, and returns what the kernel put beneath it."""
    machine.add_gpus(1)
    with kernel(sys.executable, tmp_path) as cell:
        yield cell


def kinds(outputs):
    return [kind for kind, _ in outputs]


def test_a_gpu_error_is_explained_beneath_its_traceback_from_the_live_machine(cell, machine):  # noqa: F811
    assert cell(LOAD) == []
    neighbour = machine.hold(0, 79 * GIB)
    outputs = cell(OUT_OF_MEMORY)
    assert kinds(outputs) == ["error", "display_data"]
    for page in outputs[1][1]["data"].values():
        assert "memory.taken" in page
        assert f"pid {neighbour}" in page
        assert "In[2]:1" in page
        assert "Restart the kernel" not in page


def test_the_kernels_own_memory_is_not_blamed_on_a_neighbour(cell, machine):  # noqa: F811
    [(_, pid)] = cell("import os; os.getpid()")
    machine.hold(0, 79 * GIB, pid=int(pid["data"]["text/plain"]))
    cell(LOAD)
    assert cell(OUT_OF_MEMORY)[1][1]["data"]["text/plain"].startswith("error[memory.exhausted]")


def test_loaded_after_a_sticky_error_it_explains_it_and_asks_for_a_restart(cell):
    assert kinds(cell(ILLEGAL_ACCESS)) == ["error"]
    [(_, shown)] = cell(LOAD)
    assert "code.illegal_access" in shown["data"]["text/html"]
    assert "%env CUDA_LAUNCH_BLOCKING=1" in shown["data"]["text/plain"]
    assert all("Restart the kernel. After this error" in page for page in shown["data"].values())


def test_other_errors_are_left_alone_even_on_a_full_gpu(cell, machine):  # noqa: F811
    machine.hold(0, 79 * GIB)
    cell("1 / 0")
    assert cell(LOAD) == []
    for code in (
        "cuda_device = 1 / 0",
        "import no_such_module",
        "def broken(:",
        "raise KeyboardInterrupt",
        "raise OSError(28, 'No space left on device')",
        "raise RuntimeError('mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)')",
    ):
        assert kinds(cell(code)) == ["error"], code


def test_it_can_be_reloaded_and_unloaded(cell):
    cell(LOAD)
    cell("%reload_ext gpuwhy")
    assert kinds(cell(ILLEGAL_ACCESS)) == ["error", "display_data"]
    cell("%unload_ext gpuwhy")
    assert kinds(cell(ILLEGAL_ACCESS)) == ["error"]


def test_a_report_displays_itself(cell):
    [(_, shown)] = cell("import gpuwhy; gpuwhy.explain(text='AssertionError: Torch not compiled with CUDA enabled')")
    assert shown["data"]["text/html"].lstrip().startswith('<div class="gpuwhy')
    assert "stack.cpu_build" in shown["data"]["text/html"]
