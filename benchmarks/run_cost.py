"""What `gpuwhy run` costs a job: the launch, and the CPU and memory of the watch.

It uses this machine's NVML if that has a GPU, and otherwise the tests' stand-in with eight.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from timing import BARE_PYTHON, GPUWHY, medians, verdict

from gpuwhy.host import nvml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fake_nvml import FakeMachine, build_library

WATCHED = [GPUWHY, "run", "--gpus", "1", "--min-free", "4G", "--"]
SETTLE_SECONDS, WATCH_SECONDS = 8, 20  # the reader of the output is loaded once, after 5 s
JOB = """if True:
    import ctypes, os, time
    if "FAKE_NVML_STATE" in os.environ:
        from support.fake_gpu import allocate
        allocate(1 << 30)
    else:
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    print(os.getpid(), flush=True)
    for step in range(10_000):
        print(f"step {step} loss 0.5", flush=True)
        time.sleep(0.5)
"""
WAITING_SECONDS = 60
WAITING_JOB = """if True:
    import ctypes, os, time
    if "FAKE_NVML_STATE" in os.environ:
        from support.fake_gpu import allocate
        allocate(1 << 30, busy=5)
        step = lambda: None
    else:
        cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
        size = ctypes.c_size_t(1 << 30)
        cuda.cuMemAlloc_v2(ctypes.byref(address), size)
        step = lambda: [cuda.cuMemsetD8_v2(address, 1, size) for _ in range(10)]
    def load_batch():
        return sum(range(5_000_000))
    print(os.getpid(), flush=True)
    for count in range(100_000):
        load_batch(), step()
        print(f"step {count} loss 0.5", flush=True)
"""
NVML_START = """if True:
    import time, pynvml
    start = time.perf_counter()
    pynvml.nvmlInit()
    for index in range(pynvml.nvmlDeviceGetCount()):
        pynvml.nvmlDeviceGetHandleByIndex(index)
    print(time.perf_counter() - start)
"""


def launch():
    bare, plain, choosing = medians(
        BARE_PYTHON, [GPUWHY, "run", "--", "true"], [GPUWHY, "run", "--gpus", "1", "--", "true"], laps=15
    )
    aside = sorted(float(subprocess.check_output([sys.executable, "-c", NVML_START])) for _ in range(5))[2]
    return [
        verdict(
            f"{name}, times `python -c pass`",
            (seconds - aside) / bare,
            at_most=12,
            detail=f"{seconds * 1000:.0f} ms, less NVML's {aside * 1000:.0f} ms, against {bare * 1000:.0f} ms",
        )
        for name, seconds in (("a launch", plain), ("a launch with --gpus 1", choosing))
    ]


def lasting_processes(gpuwhy, job_pid):
    return [each for each in (gpuwhy, *gpuwhy.children()) if each.pid != job_pid and each.name() != "py-spy"]


def cpu_seconds(gpuwhy, processes):
    """py-spy counts once it has ended."""
    threads = (path for process in processes for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9 + sum(gpuwhy.cpu_times()[2:4])


def watch():
    command = [*WATCHED, sys.executable, "-c", JOB]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=sys.path[0]) as wrapper:
        job_pid = int(wrapper.stdout.readline())
        time.sleep(SETTLE_SECONDS)
        gpuwhy = psutil.Process(wrapper.pid)
        ours = lasting_processes(gpuwhy, job_pid)
        before = cpu_seconds(gpuwhy, ours)
        time.sleep(WATCH_SECONDS)
        share = (cpu_seconds(gpuwhy, ours) - before) / WATCH_SECONDS
        sizes = [process.memory_full_info() for process in ours]
        wrapper.terminate()
    resident, proportional = (sum(getattr(size, kind) for size in sizes) / 1e6 for kind in ("rss", "pss"))
    detail = (
        f"in {len(ours)} processes, shared pages divided among their users; {resident:.0f} MB if each counts in full"
    )
    return [
        verdict("watching, % of a core", share * 100, at_most=1),
        verdict("watching, MB", proportional, at_most=60, detail=detail),
    ]


def watch_a_wait():
    """The dearest minute: the stacks are sampled, and the warning is given its cures."""
    command = [*WATCHED, sys.executable, "-c", WAITING_JOB]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=sys.path[0]) as wrapper:
        job_pid, gpuwhy = int(wrapper.stdout.readline()), psutil.Process(wrapper.pid)
        ours = lasting_processes(gpuwhy, job_pid)
        time.sleep(2)
        before = cpu_seconds(gpuwhy, ours)
        time.sleep(WAITING_SECONDS)
        share = (cpu_seconds(gpuwhy, ours) - before) / WAITING_SECONDS
        wrapper.terminate()
        assert b"warning[slow.input]" in wrapper.communicate()[1]
    return [verdict("the first minute of a job that waits, % of a core", share * 100, at_most=1)]


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_STATE_HOME=folder, GPUWHY_LOCK_DIR=f"{folder}/locks")
        if gpus := nvml.snapshot().gpus:
            print(f"on {len(gpus)} x {gpus[0].name}")
        else:
            print("on the stand-in for NVML")
            os.environ.update(FakeMachine(build_library(folder), folder).add_gpus(8).variables)
        return all(launch() + watch() + watch_a_wait())


if __name__ == "__main__":
    sys.exit(not main())
