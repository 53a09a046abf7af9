"""What a watch would have seen of a job, from stacks that a test writes out. The frames are those of real libraries."""

from itertools import cycle, islice

from gpuwhy.model.activity import CpuUse, Load, Profile, Reading, Stretch
from gpuwhy.model.event_types import Frame

SOURCE = {}


def own(line, text="", function="<module>"):
    frame = Frame("/home/ada/train.py", line, function)
    SOURCE[frame] = text
    return (frame,)


def lib(*calls):
    pairs = (call.split(":") for call in calls)
    return tuple(Frame(f"/envs/torch/lib/python3.12/site-packages/{file}", 1, function) for file, function in pairs)


NEXT = lib("torch/utils/data/dataloader.py:__next__", "torch/utils/data/dataloader.py:_next_data")
FETCH = lib("torch/utils/data/_utils/fetch.py:fetch") + own(9, "a = decode(self.files[i])", "__getitem__")
FROM_WORKERS = lib("torch/utils/data/dataloader.py:_try_get_data", "../multiprocessing/connection.py:wait")
MODULE = lib("torch/nn/modules/module.py:_call_impl", "torch/nn/modules/linear.py:forward")
AUTOGRAD = lib("torch/_tensor.py:backward", "torch/autograd/graph.py:_engine_run_backward")
LOOP = own(20, "for x, y in loader:")
FORWARD, BACKWARD = own(21, "loss = model(x)") + MODULE, own(22, "loss.backward()") + AUTOGRAD
STEP = [FORWARD, BACKWARD]


def rank(pattern, number=None, cpu=1.0, workers=(), worker_calls=(), threads=()):
    """Its samples repeat `pattern`."""
    samples = [tuple(islice(cycle(each), 150)) for each in (pattern, *threads) if each]
    uses = tuple(CpuUse(*each) for each in workers)
    why_not = None if samples else "py-spy may not read it (ptrace is restricted)"
    return Profile(100 + (number or 0), number, tuple(samples), why_not, CpuUse(cpu), uses, tuple(worker_calls))


def stretch(*profiles, busy=0.1, cores=16, printed=0, others=(), io_bytes=0):
    """Each profile has a GPU of its own. `others` is how busy those of other tasks are."""
    loads = busy if isinstance(busy, tuple) else (busy,) * len(profiles)
    held = [
        *((load, (each.pid,)) for load, each in zip(loads, profiles, strict=True)),
        *((load, ()) for load in others),
    ]
    readings = tuple(
        Reading(second, Load(gpu, load), pids)
        for second in range(10)
        for gpu, (load, pids) in enumerate(held)
        if load is not None
    )
    used = sum(use.computing for each in profiles for use in (each.cpu, *each.workers))
    return Stretch(10, readings, profiles, SOURCE, used, cores, io_bytes, printed)
