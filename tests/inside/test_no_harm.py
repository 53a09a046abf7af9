"""The hook changes nothing that a job computes, prints, raises or keeps."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.launching import records, run

from gpuwhy import inside


def both_ways(jobs):
    hooked, bare = jobs.run(), jobs.run(options=["--no-hook"])
    assert (hooked.returncode, hooked.stdout, hooked.stderr) == (0, bare.stdout, bare.stderr)
    assert list((records()[-2] / "inside").glob("memory.*.json")), "no census was taken"
    return hooked.stdout


@pytest.mark.slow
def test_a_job_that_recovers_has_the_same_losses_and_the_same_memory(jobs):
    jobs.write("""
        import fake_card, gc, torch, torch._dynamo
        from torch.utils.checkpoint import checkpoint
        gc.disable()  # or it could hide a cycle of the hook's
        fake_card.plug(32)
        torch.manual_seed(0)
        calls = []
        model = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Dropout(0.1), torch.nn.Linear(512, 64))
        model.register_forward_hook(lambda *_: calls.append(1))

        def main():
            optimizer = torch.optim.Adam(model.parameters())
            for batch in (64, 9000, 64, 5000, 64):
                x = torch.randn(batch, 64, requires_grad=True)
                try:
                    loss = checkpoint(model, x, use_reentrant=False).square().mean()
                    loss.backward()
                    optimizer.step()
                    print(loss.item().hex())
                except RuntimeError:
                    print("skipped")
                x = loss = None
                optimizer.zero_grad()
                print(torch.cuda.memory_stats()["allocated_bytes.all.current"], len(calls))
        main()
    """)
    printed = both_ways(jobs)
    assert printed.count("skipped") == 2 and printed.count("0x") == 3


@pytest.mark.slow
def test_none_of_the_job_s_code_is_run(jobs):
    jobs.write("""
        import fake_card, torch
        fake_card.plug(8)
        def called(*_, **__):
            print("called")
            raise SystemExit(3)
        names = "__getattr__ __iter__ __len__ __hash__ __eq__ __bool__ __repr__ __getitem__ items values"
        traps = dict.fromkeys(names.split(), called)
        Meta = type("Meta", (type,), dict.fromkeys(["__hash__", "__eq__", "__instancecheck__"], called))
        proxy = Meta("Proxy", (), {**traps, "__class__": property(called), "__dict__": property(called)})()
        table, rows = type("Table", (dict,), traps)(a=torch.ones(9999)), type("Rows", (list,), traps)([torch.ones(9)])
        plain = torch.ones(99999)
        odd = plain.as_subclass(type("Odd", (torch.Tensor,), {"__torch_function__": classmethod(called)}))
        model = type("Net", (torch.nn.Linear,), dict.fromkeys(["parameters", "named_modules"], called))(64, 64)
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, called):
            out = model(torch.ones(100, 64)).exp()
        with torch._subclasses.FakeTensorMode():
            fake = torch.empty(1 << 30)
        try:
            torch.empty(1 << 24)
        except RuntimeError as error:
            print(type(error).__name__, len(error.args))
    """)
    assert both_ways(jobs) == "OutOfMemoryError 1\n"


@pytest.mark.slow
def test_the_error_may_be_raised_in_compiled_code(jobs):
    jobs.write("""
        import torch
        @torch.compile(backend="eager", fullgraph=True)
        def total(x):
            try:
                raise torch.cuda.OutOfMemoryError("out of memory")
            except torch.cuda.OutOfMemoryError:
                return x.sum()
        print(total(torch.ones(4)).item())
    """)
    assert jobs.run().stdout == "4.0\n"


def test_a_framework_s_spec_can_be_pickled(tmp_path):
    (tmp_path / "torch.py").touch()
    code = "import importlib.util, pickle; print(pickle.loads(pickle.dumps(importlib.util.find_spec('torch'))).name)"
    assert run([sys.executable, "-c", code], cwd=tmp_path).stdout == "torch\n"


def test_a_framework_that_fails_to_import_has_the_same_traceback(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('libcudnn.so.9: cannot open shared object file')")
    words = [sys.executable, "-c", "import torch"]
    bare = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    hooked = run(words, cwd=tmp_path)
    assert hooked.returncode == 1 and hooked.stderr.startswith(bare.stderr)


def test_it_imports_no_framework_and_starts_no_thread(tmp_path):
    for name in ("torch", "jax"):
        (tmp_path / f"{name}.py").write_text("print('imported')")
    code = (
        "import os, sys; print('_gpuwhy' in sys.modules, len(os.listdir('/proc/self/task')), sys.excepthook.__name__)"
    )
    result = run([sys.executable, "-c", code], variables={"PYTHONPATH": str(tmp_path)})
    assert result.stdout == "True 1 excepthook\n"


def test_it_reaches_a_child_and_no_hook_keeps_it_out():
    code = "import os, sys; print('_gpuwhy' in sys.modules, os.environ.get('PYTHONPATH'))"
    words = ["sh", "-c", f'"{sys.executable}" -c "{code}"']
    assert run(words, variables={"PYTHONPATH": "mine"}).stdout == f"True {inside.STARTUP_FOLDER}:mine\n"
    assert run(words, "--no-hook", variables={"PYTHONPATH": "mine"}).stdout == "False mine\n"


def test_a_nested_run_has_only_its_own_hook():
    code = "import os; print(os.environ.get('GPUWHY_INSIDE'), os.environ['PYTHONPATH'])"
    inner = [sys.executable, "-m", "gpuwhy", "run", "--no-hook", "--", sys.executable, "-c", code]
    assert run(inner, variables={"PYTHONPATH": "mine"}).stdout == "None mine\n"


def test_the_hook_imports_nothing_else_of_gpuwhy_s():
    sources = {path: path.read_text() for path in Path(inside.__file__).parent.rglob("*.py")}
    forbidden = r"(?m)^\s*(?:from|import) (?:gpuwhy|torch|jax|numpy)\b"
    assert len(sources) > 10 and not [path for path, text in sources.items() if re.search(forbidden, text)]


@pytest.mark.slow
def test_a_cycle_among_the_failed_frames_stays_young_enough_to_be_collected(jobs):
    jobs.write("""
        import fake_card, gc, torch, torch._dynamo, weakref
        fake_card.plug(8)
        model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(3000)))
        def step():
            cycle = [torch.ones(1 << 20)]
            cycle.append(cycle)
            watched = weakref.ref(cycle[0])
            try:
                torch.ones(1 << 24)
            except RuntimeError:
                return watched
        gc.collect()
        watched = step()
        gc.collect(1)  # among so many old objects, Python may never come to a full collection
        print(watched() is None, gc.isenabled())
    """)
    assert both_ways(jobs) == "True True\n"
