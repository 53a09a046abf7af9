"""Reading the loss changes nothing that a job computes, compiles, prints, raises or keeps."""

import pytest
from support.launching import records

pytestmark = pytest.mark.slow


def both_ways(jobs):
    """The job's last line shows that the hook was still reading."""
    hooked, bare = jobs.run(), jobs.run(options=["--no-hook"])
    assert (hooked.returncode, bare.returncode) == (0, 0)
    assert (hooked.stdout, hooked.stderr.partition("gpuwhy: warning[numeric.nan]")[0]) == (bare.stdout, bare.stderr)
    assert list((records()[-2] / "inside").glob("loss.*.json")), "no loss was read"
    return hooked.stdout


def test_results_errors_and_what_watches_the_operations_are_the_same(jobs):
    jobs.write("""
        import gc, torch, traceback, weakref
        from torch.utils._python_dispatch import TorchDispatchMode
        gc.disable()  # or it could hide a cycle of the hook's
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(0.5), torch.nn.Linear(8, 1))
        optimizer = torch.optim.Adam(model.parameters())
        new_loss = lambda: model(torch.randn(4, 8)).square().mean()

        def train(factor):
            loss = new_loss() * factor
            optimizer.zero_grad(), loss.backward(), optimizer.step()
            print(loss.item().hex(), loss._version, loss.grad_fn.name())
            return weakref.ref(loss)
        print([train(1)() for _ in range(5)], hash(tuple(torch.get_rng_state().tolist())))

        for wrong in (lambda: model(torch.ones(2, 8)).backward(), lambda: new_loss().backward(torch.ones(3)),
                      lambda: torch.ones(()).backward(), lambda: new_loss().backward(1.0)):
            try:
                wrong()
            except (RuntimeError, TypeError):
                traceback.print_exc()
        loss = new_loss()
        loss.register_hook(lambda _: traceback.print_stack())
        loss.backward(create_graph=True)  # which warns

        class Operations(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                print(function)
                return function(*args, **kwargs or {})
        class Functions(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                print(function.__name__)
                return function(*args, **kwargs or {})
        class Odd(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                print(function.__name__)
                return super().__torch_function__(function, types, args, kwargs)
        for mode in (Operations(), Functions()):
            with mode:
                new_loss().backward(), torch.autograd.backward(new_loss())
        new_loss().as_subclass(Odd).backward()
        with torch._subclasses.FakeTensorMode():
            torch.ones(2, requires_grad=True).sum().backward()
        torch.ones(2, device="meta", requires_grad=True).sum().backward()
        torch.autograd.backward([new_loss(), new_loss()])
        print(torch.func.vmap(torch.func.grad(torch.sin))(torch.ones(2)))
        with torch.autograd.profiler.profile() as profile:
            new_loss().backward()
        print(sorted((each.key, each.count) for each in profile.key_averages()))
        print([train(torch.nan)() for _ in range(40)])
    """)
    jobs.variables["KINETO_LOG_LEVEL"] = "9"  # its lines have the time
    assert both_ways(jobs).count("None") == 45


def test_torch_compile_makes_the_same_graphs_from_the_same_frames(jobs):
    jobs.write("""
        import torch, torch._dynamo
        from torch._dynamo.utils import counters
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)

        def backend(graph, _):
            print(len(graph.graph.nodes))
            return graph
        def step(x):
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.detach()

        for setting in ("", "compiled_autograd", "trace_autograd_ops"):
            with torch._dynamo.config.patch({setting: True} if hasattr(torch._dynamo.config, setting) else {}):
                torch._dynamo.reset(), counters.clear()
                compiled = torch.compile(step, backend=backend)
                print([compiled(torch.randn(2, 4)).item().hex() for _ in range(3)])
                print(sum(counters["graph_break"].values()), counters["stats"]["unique_graphs"])
                if setting != "compiled_autograd":  # with which the count differs between any two runs
                    print(dict(counters["frames"]))
                print(sorted(code().co_name for code in torch._dynamo.convert_frame.input_codes.seen
                             if code() and "gpuwhy/inside" in code().co_filename))
        torch._dynamo.reset()
        compiled = torch.compile(step, backend=backend)
        for _ in range(40):
            compiled(torch.full((2, 4), torch.nan))
    """)
    jobs.variables |= {"TORCH_LOGS_FORMAT": "%(message)s", "PYTHONHASHSEED": "0"}  # its lines have the time
    assert both_ways(jobs).count("0x") == 9


@pytest.mark.parametrize(("message", "is_ours"), [("no such slot", True), ("CUDA error: device-side assert", False)])
def test_a_fault_turns_the_look_off_for_good(jobs, message, is_ours):
    jobs.write(f"""
        import torch
        faults = []
        def fail():
            faults.append(1)
            raise RuntimeError({message!r})
        torch._C._get_tracing_state = fail
        for _ in range(40):
            (torch.ones(1, requires_grad=True) * torch.nan).backward()
        print(len(faults))
    """)
    if is_ours:  # a GPU that has failed is no fault to print
        del jobs.variables["GPUWHY_HOOK_FAULTS"]
    result = jobs.run()
    assert result.stdout == "1\n" and "gpuwhy" not in result.stderr


def test_nothing_is_asked_of_a_gpu_that_may_be_capturing(jobs):
    """A CPU tensor that claims to be on one. What would pin memory is counted."""
    jobs.write("""
        import contextlib, threading, torch
        from _gpuwhy.loss import reader
        pinned, capturing, plain = [], False, reader.Ring
        reader.Ring = lambda torch, is_pinned: pinned.append(is_pinned) or plain(torch, False)
        torch.Tensor.is_cuda, torch.cuda.device = True, contextlib.nullcontext
        torch.cuda.is_current_stream_capturing = lambda: capturing
        assert torch.cuda.graph.default_capture_stream is None
        ours = reader.Reader(torch, is_checked=False)
        read = lambda: print(len(ours.read(torch.ones(()), 0)), pinned)
        capturing = True
        read()
        capturing, torch.cuda.graph.default_capture_stream = False, object()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        read()
        torch.cuda.graph.default_capture_stream = None
        read()
        torch.cuda.graph.default_capture_stream = object()
        read()
        capturing = True
        read()
    """)
    assert jobs.run().stdout.splitlines() == ["0 []", "0 []", "1 [True]", "1 [True]", "0 [True]"]


def test_a_copy_is_read_only_once_it_has_arrived(jobs):
    """As on a GPU, which may be far behind."""
    jobs.write("""
        import torch
        from _gpuwhy.loss.ring import Ring
        ring, queued, copy = Ring(torch, is_pinned=False), [], torch.Tensor.copy_
        torch.Tensor.copy_ = lambda *tensors, non_blocking: queued.append(tensors)
        types = torch.float16, torch.bfloat16, torch.float32, torch.float64
        for lap in range(2):
            for number in range(100):
                ring.send(torch.tensor(number + lap, dtype=types[number % 4]), number)
            assert len(queued) == 64 and not list(ring.arrived())
            for number in range(64):
                copy(*queued.pop(0))
                assert [each[:2] for each in ring.arrived()] == [(number, number + lap)]
    """)
    assert jobs.run().returncode == 0
