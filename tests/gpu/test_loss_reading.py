"""The hook reads a loss on a real GPU without waiting for it, and changes nothing."""

import textwrap

import pytest

pytestmark = pytest.mark.gpu
START = """
import os, threading, torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout(0.1), torch.nn.Linear(64, 1)).cuda()
optimizer, x = torch.optim.SGD(model.parameters(), 0.01), torch.randn(8, 64, device="cuda")

def step(factor=1.0, dtype=torch.float32):
    loss = (model(x).square().mean() * factor).to(dtype)
    optimizer.zero_grad(set_to_none=False), loss.backward(), optimizer.step()
    return loss.detach()
"""


@pytest.fixture
def train(launch, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUWHY_HOOK_FAULTS", "1")

    def trained(source, *options):
        (tmp_path / "train.py").write_text(START + textwrap.dedent(source))
        result, report = launch(tmp_path / "train.py", options=options)
        assert result.returncode == 0 and "a fault in the hook" not in result.stderr, result.stderr
        return result.stdout, [each["where"]["step"] for each in report["warnings"] if each["id"] == "numeric.nan"]

    return trained


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_nan_is_seen_with_no_sync(train, dtype):
    source = f"""
        torch.cuda.set_sync_debug_mode("error")
        for number in range(200):
            step(torch.nan if number == 20 else 1.0, torch.{dtype})
    """
    assert train(source)[1] == [20]


def test_the_host_runs_ahead_of_a_busy_gpu(train):
    source = """
        step(), step(), torch.cuda.synchronize()
        torch.cuda._sleep(10**10)
        step(), step()
        print(torch.cuda.current_stream().query())
    """
    assert train(source) == ("False\n", [])


def test_losses_random_numbers_and_memory_are_the_same(train):
    source = """
        print([step().item().hex() for _ in range(50)], torch.cuda.get_rng_state().tolist())
        print(torch.cuda.memory_stats()["allocation.all.allocated"], torch.cuda.max_memory_allocated())
    """
    assert train(source) == train(source, "--no-hook")


def test_a_captured_step_replays_the_same(train):
    source = """
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step(), step(), step()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph):
            loss = step()
        print([(graph.replay(), loss.item().hex()) for _ in range(5)])
    """
    assert train(source) == train(source, "--no-hook")


@pytest.mark.parametrize(
    "warm_up", ["loss.backward(retain_graph=True)", "torch.autograd.grad(loss, weight, retain_graph=True)"]
)
def test_another_thread_s_capture_is_not_spoilt(train, warm_up):
    source = f"""
        weight, graph = torch.ones(1, device="cuda", requires_grad=True), torch.cuda.CUDAGraph()
        weight.grad, loss = torch.zeros_like(weight), weight.sum()
        {warm_up}
        weight.grad += 1  # so that its kernel is loaded
        begun, done = threading.Event(), threading.Event()
        def capture():
            with torch.cuda.graph(graph):
                x.add_(1), begun.set(), done.wait()
        thread = threading.Thread(target=capture)
        thread.start(), begun.wait()
        try:
            loss.backward()
        finally:
            done.set(), thread.join()
        graph.replay(), print(x.sum().item())
    """
    assert train(source) == train(source, "--no-hook")


def test_a_forked_child_ends_as_it_would_have(train):
    source = """
        step(), torch.cuda.synchronize()
        if os.fork() == 0:
            raise SystemExit
        print(os.wait()[1])
    """
    assert train(source) == train(source, "--no-hook")
