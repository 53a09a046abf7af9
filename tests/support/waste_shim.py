"""Makes a job on the CPU tell the stand-in for NVML how busy it would keep a GPU.

The rehearsal of waste_zoo.py installs this file as the jobs' `sitecustomize`, beside fake_gpu.py. A process gets onto
the card when it first moves a module or calls a jitted function. A thread then samples the main thread's stack.

SHIM_BUSY scales the time, for a job whose kernels are shorter than their launches or that shares the card. SHIM_MEMORY
scales the growth of the process's peak RAM, which stands for what its allocator has reserved.
"""

import functools
import os
import resource
import sys
import threading
import time

from fake_gpu import allocate

GIB = 1 << 30
SAMPLE_SECONDS, REPORT_SECONDS = 0.01, 0.25
COMPILING = ("/_dynamo/convert_frame.py", "/_inductor/compile_fx.py")
COMPUTING = ("/torch/nn/modules/", "/torch/autograd/", "/torch/optim/", "/torch/nn/utils/", "/torch/amp/")
# Lightning runs its hooks inside the optimizer's step, and DDP waits for the other ranks inside its forward.
NOT_COMPUTING = ("/lightning/", "/torch/nn/parallel/", "/torch/utils/data/")


def computing(frame):
    codes = []
    while frame:
        codes.append(frame.f_code)
        frame = frame.f_back
    if any(code.co_filename.endswith(COMPILING) for code in codes):
        return False
    if codes and codes[0].co_name == "jitted_call":  # any deeper frame is tracing or compiling
        return True
    for code in codes:
        if code.co_name == "state_dict" or any(part in code.co_filename for part in NOT_COMPUTING):
            return False
        if any(part in code.co_filename for part in COMPUTING):
            return True
    return False


def awake_seconds():
    """The time for which the main thread has run, or wanted to: a busy machine should not make the GPU look idle."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/schedstat") as file:
            return sum(map(int, file.read().split()[:2])) / 1e9
    except OSError:
        return time.clock_gettime(time.pthread_getcpuclockid(threading.main_thread().ident))


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def report():
    busy_scale, memory_scale = (float(os.environ.get(name, 1)) for name in ("SHIM_BUSY", "SHIM_MEMORY"))
    # A rank waits for the others inside backward, where only its sleep gives it away.
    clock = awake_seconds if "RANK" in os.environ else time.monotonic
    first_peak, last = peak_bytes(), clock()
    while True:
        started, busy = time.monotonic(), 0
        while time.monotonic() < started + REPORT_SECONDS:
            time.sleep(SAMPLE_SECONDS)
            frame, now = sys._current_frames().get(threading.main_thread().ident), clock()
            busy += (now - last) * computing(frame)
            last, frame = now, None  # a frame that is kept holds its tensors
        size = min(GIB + int(memory_scale * (peak_bytes() - first_peak)), 60 * GIB)
        allocate(size, busy=round(busy_scale * min(100, 100 * busy / (time.monotonic() - started))))


@functools.cache
def enter_card():
    threading.Thread(target=report, daemon=True).start()


def moving(to):
    @functools.wraps(to)
    def moved(*args, **kwargs):
        enter_card()
        return to(*args, **kwargs)

    return moved


def jitting(jit):
    @functools.wraps(jit)
    def wrapped(*args, **options):
        compiled = jit(*args, **options)
        if not args or getattr(args[0], "__module__", None) != "__main__":
            return compiled

        def jitted_call(*args, **kwargs):
            enter_card()
            result = compiled(*args, **kwargs)
            for leaf in sys.modules["jax"].tree.leaves(result):
                leaf.block_until_ready()
            return result

        return jitted_call

    return wrapped


class ImportWatcher:
    """Finds nothing. Wraps each name at the first import after it is defined."""

    def __init__(self):
        self.torch = self.jax = False

    def find_spec(self, name, path=None, target=None):
        if not self.torch and (module := getattr(sys.modules.get("torch.nn.modules.module"), "Module", None)):
            self.torch, module.to = True, moving(module.to)
        if not self.jax and "jax" in sys.modules and "jit" in (names := vars(sys.modules["jax"])):
            self.jax, names["jit"] = True, jitting(names["jit"])


sys.meta_path.insert(0, ImportWatcher())
