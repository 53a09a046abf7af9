"""What `--on-stall kill` ends, and what it must not. Each healthy job is silent for over three times the limit."""

import contextlib
import signal
import socket
import subprocess
import sys
import textwrap

import pytest
from support.launching import PATIENCE, command

PRELUDE = """\
import concurrent.futures, hashlib, multiprocessing, os, queue, socket, subprocess, sys, threading, time
END = time.monotonic() + 7.0
def batches():
    while time.monotonic() < END: yield "batch"
def step(batch): time.sleep(0.05); return batch
def compute(batch): return hashlib.pbkdf2_hmac("sha256", b"", b"", 50_000)
def beside(work, *given): threading.Thread(target=work, args=given, daemon=True).start()
"""
HEALTHY = {
    "a loop with no counter": "out = []\nfor batch in batches(): out.append(step(batch))",
    "a poll": "while time.monotonic() < END: time.sleep(0.5)",
    "a comprehension": "out = [compute(batch) for batch in batches()]",
    "map": "out = list(map(step, batches()))",
    "steps nearly as long as the limit": "for batch in batches(): time.sleep(1.6)",
    "a poll on an event": "stop = threading.Event()\nwhile time.monotonic() < END: stop.wait(0.5)",
    "one native call": """
        began = time.thread_time(); compute(""); rounds = int(50_000 * 5 / (time.thread_time() - began))
        hashlib.pbkdf2_hmac("sha256", b"", b"", rounds)
    """,
    "one native call that holds the lock": """
        began = time.thread_time(); sum(range(10**7)); sum(range(int(10**7 * 8 / (time.thread_time() - began))))
    """,
    "a slow download": "link = socket.socket(fileno=0)\nlink.recv(35, socket.MSG_WAITALL)",
    "a slow download by a child": "subprocess.run(['head', '-c', '35'], stdout=subprocess.DEVNULL)",
    "a slow write": "with open('out', 'wb', 0) as file: file.writelines(step(b'x') for _ in batches())",
    "a thread pool's parent": "concurrent.futures.ThreadPoolExecutor(1).submit(list, map(step, batches())).result()",
    "a process pool's parent": """
        def work(_): list(map(step, batches()))
        multiprocessing.get_context("fork").Pool(2).map(work, "ab")
    """,
    "a wait for a thread's queue": """
        results = queue.Queue()
        beside(lambda: results.put(list(map(step, batches()))))
        results.get()
    """,
    "a build of many short commands": "subprocess.run('for i in $(seq 70); do sleep 0.1; done', shell=True)",
    "asyncio": """
        import asyncio
        async def main():
            for _ in batches(): await asyncio.sleep(0.2)
        asyncio.run(main())
    """,
}
HUNG = {
    "a lock": "lock = threading.Lock()\nlock.acquire()\nlock.acquire()",
    "two locks": """
        a, b = threading.Lock(), threading.Lock()
        def take(first, second): first.acquire(); time.sleep(0.2); second.acquire()
        beside(take, a, b)
        take(b, a)
    """,
    "a queue": "queue.Queue().get()",
    "a peer that sends nothing": "near, far = socket.socketpair()\nnear.recv(1)",
    "a full pipe": "subprocess.Popen(['head', '-c', '1000000', '/dev/zero'], stdout=subprocess.PIPE).wait()",
    "a pool's dead worker": "multiprocessing.get_context('fork').Pool(2).map(os._exit, [1])",
    "a lock, after silent work": "for _ in 'x' * 60: step('')\nqueue.Queue().get()",
    "a lock, beside a library's heartbeat": """
        exec(compile("def beat():\\n while True: time.sleep(0.1)", "/site-packages/tqdm/_monitor.py", "exec"))
        beside(beat)
        queue.Queue().get()
    """,
}
WITH_TORCH = """
    import torch
    class Data(torch.utils.data.Dataset):
        def __len__(self): return 100
        def __getitem__(self, index): time.sleep({seconds}); return index
    print("loaded", flush=True)
    out = []
    for batch in torch.utils.data.DataLoader(Data(), num_workers=1): out.append(batch + 1)
"""
# It spins as a wait for the GPU does, with one call unfinished in what the hook takes for NCCL's recorder.
SPINS = """
    import pickle, types
    Holder = types.SimpleNamespace
    call = dict(record_id=0, profiling_name="nccl:all_reduce", pg_id=0, collective_seq_id=1, state={state!r})
    dump = pickle.dumps(dict(pg_config={{}}, entries=[call]))
    sys.modules["torch._C"] = Holder(_distributed_c10d=Holder(_dump_nccl_trace=lambda *_: dump))
    sys.modules["torch.distributed"] = Holder(GroupMember=Holder(WORLD=Holder(rank=lambda: 0, size=lambda: 1)))
    while time.monotonic() < END + {more}: compute("")
"""


def quick_first(shapes, count):
    return [pytest.param(name, marks=[pytest.mark.slow] * (place >= count)) for place, name in enumerate(shapes)]


@pytest.fixture
def watch(tmp_path):
    """Runs a job to its end, and sends it a byte on standard input every 0.2 s."""

    def run(source, python=sys.executable, limit="2s"):
        (tmp_path / "job.py").write_text(PRELUDE + textwrap.dedent(source))
        words = command([python, "job.py"], "--stall", limit, "--on-stall", "kill")
        near, far = socket.socketpair()
        with near, far, open(tmp_path / "said", "w+") as said:
            task = subprocess.Popen(words, cwd=tmp_path, stdin=far, stderr=said)
            try:
                for _ in range(int(PATIENCE / 0.2)):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        task.wait(0.2)
                        break
                    with contextlib.suppress(BlockingIOError):
                        near.send(b"x", socket.MSG_DONTWAIT)
            finally:
                task.terminate()
            return task.wait(), (tmp_path / "said").read_text()

    return run


@pytest.mark.parametrize("shape", quick_first(HEALTHY, 2))
def test_silent_work_is_left_to_finish(watch, shape):
    status, said = watch(HEALTHY[shape])
    assert status == 0 and "error[" not in said, said


@pytest.mark.parametrize("shape", quick_first(HUNG, 2))
def test_a_deadlock_is_ended(watch, shape):
    status, said = watch(HUNG[shape])
    assert status == -signal.SIGTERM and "ending the job" in said and "code.stuck" in said, said


def test_a_job_that_is_spared_is_told_where_and_why(watch):
    said = watch(HEALTHY["a poll"])[1]
    assert "at job.py:8; the job is left running, since the thread at job.py:8 still runs now and then" in said


@pytest.mark.parametrize(("state", "more", "status"), [("scheduled", 999, -signal.SIGTERM), ("completed", 0, 0)])
def test_spinning_is_a_hang_only_behind_an_unfinished_collective(watch, state, more, status):
    ended, said = watch(SPINS.format(state=state, more=more))
    assert ended == status and ("ending the job" in said) == bool(status), said


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "status"), [(0.25, 0), (9999, -signal.SIGTERM)])
def test_a_loader_polls_whether_or_not_its_worker_works(watch, torch_python, seconds, status):
    ended, said = watch(WITH_TORCH.format(seconds=seconds), torch_python, limit="8s")
    assert ended == status and ("ending the job" in said) == bool(status), said
