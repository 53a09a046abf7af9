"""What old cells and old tracebacks hold, in a real kernel with real PyTorch."""

import os
import sysconfig
from pathlib import Path

import pytest
from support.kernels import kernel

import gpuwhy

pytestmark = pytest.mark.slow


@pytest.fixture
def cell(jobs):
    ours = [str(Path(gpuwhy.__file__).parents[1]), sysconfig.get_path("purelib")]  # with ipykernel
    path = os.pathsep.join([jobs.variables["PYTHONPATH"], *ours])
    with kernel(jobs.python, jobs.folder, jobs.variables | {"PYTHONPATH": path}) as cell:
        assert cell("%load_ext gpuwhy") == []
        cell("import fake_card, torch; fake_card.plug(64); model = torch.nn.Linear(1024, 1024)")
        yield cell


def diagnosis(outputs):
    assert [kind for kind, _ in outputs] == ["error", "display_data"], outputs
    return " ".join(outputs[1][1]["data"]["text/plain"].split())


def test_a_list_of_an_earlier_cell_and_the_results_of_cells(cell):
    cell("features = []\nfor _ in range(12):\n    features.append(torch.ones(1024, 1024))")
    assert "`features`, at In[3]:3, holds 48 MiB in 12 tensors" in diagnosis(cell("model(torch.ones(2048, 1024))"))

    cell("del features")
    for _ in range(12):
        cell("torch.ones(1024, 1024)")
    shown = diagnosis(cell("model(torch.ones(2048, 1024))"))
    assert "`Out`" in shown and "%reset -f out" in shown


def test_the_traceback_of_an_earlier_cell_and_the_way_out_that_is_given(cell):
    cell("def attempt():\n    batch = torch.ones(13000, 1024)\n    raise KeyError\nattempt()")
    work = "model(torch.ones(2048, 1024)).sum().item()"
    shown = diagnosis(cell(work))
    assert "an earlier exception" in shown and "holds 51 MiB" in shown and "gc.collect()" in shown

    cell("import gc; gc.collect()")
    assert [kind for kind, _ in cell(work)] == ["execute_result"]


def test_unloading_leaves_nothing_behind(cell):
    state = "print(type(torch.cuda.OutOfMemoryError.__init__).__name__, 'gpuwhy' in repr(sys.meta_path))"
    assert cell(f"import sys; {state}")[0][1]["text"] == "function True\n"
    cell("%reload_ext gpuwhy\n%unload_ext gpuwhy")
    assert cell(state)[0][1]["text"] == "wrapper_descriptor False\n"
