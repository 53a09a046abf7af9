"""The delay, throughput, memory and idle cost of `gpuwhy explain --follow`. Linux only.

python benchmarks/follow.py [delay] [throughput] [memory] [idle]
"""

import contextlib
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from timing import GPUWHY, verdict

MB = 1_000_000
SERVED = 'INFO:     10.0.0.4:5123 - "POST /generate HTTP/1.1" 200 OK\n'
FULL = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {}.00 MiB."
ERRORS = (
    FULL.format(512),
    "OSError: [Errno 28] No space left on device",
    "RuntimeError: CUDA error: no kernel image is available for execution on the device",
    "RuntimeError: CUDA error: invalid device ordinal",
    "RuntimeError: CUDA error: an illegal memory access was encountered",
)


def traceback(error, function="<module>"):
    inner = '  File "/srv/env/torch/nn/modules/module.py", line 1750, in _call_impl\n    return call(*args)\n' * 10
    return f'Traceback (most recent call last):\n  File "serve.py", line 9, in {function}\n    run()\n{inner}{error}\n'


def failed_request(mib):
    return traceback(FULL.format(mib), "generate") + SERVED.replace("200 OK", "500 Internal Server Error")


@contextlib.contextmanager
def following(*paths, reports=subprocess.PIPE):
    command = [GPUWHY, "explain", "--follow", "--format", "json", *paths]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=reports, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def slowest_report(process, log, lines_a_second):
    """The longest that any of five faults takes, while healthy lines keep coming."""
    lock, is_done = threading.Lock(), threading.Event()

    def write(text):
        with lock:
            print(text, end="", file=log, flush=True)

    def chatter():
        while not is_done.wait(0.02):
            write(SERVED * (lines_a_second // 50))

    (thread := threading.Thread(target=chatter)).start()
    time.sleep(2)
    delays = []
    for error in ERRORS:
        write(traceback(error))
        start = time.perf_counter()
        assert error in process.stdout.readline()
        delays.append(time.perf_counter() - start)
        time.sleep(random.random())
    is_done.set()
    thread.join()
    return max(delays)


def delay(folder):
    for rate in (0, 500, 100_000):
        with (folder / "live.log").open("w") as log, following(log.name) as process:
            yield verdict(f"seconds to report, file, {rate} lines/s", slowest_report(process, log, rate), at_most=2)
        with following() as process:
            slowest = slowest_report(process, process.stdin, rate)
            yield verdict(f"seconds to report, pipe, {rate} lines/s", slowest, at_most=2)


def healthy():
    return itertools.repeat(SERVED * 1000)


def failing():
    return (failed_request(mib) + SERVED * 3 for mib in itertools.count(1))


def distinct():
    chance = random.Random(0)
    return (traceback(f"ValueError: no {''.join(chance.choices('ghijklmnop', k=12))}") for _ in itertools.count())


def one_line():
    return itertools.repeat("\r 45%|####      | 450/1000 [00:45<00:55, 10.00it/s]" * 1000)


def feed(process, texts, megabytes):
    left = megabytes * MB
    while left > 0:
        left -= process.stdin.write(next(texts))
    process.stdin.flush()


def throughput(_folder):
    for stream, megabytes, target in ((healthy, 500, 50), (failing, 100, 5), (distinct, 8, 0.3)):
        with following(reports=subprocess.DEVNULL) as process:
            start = time.perf_counter()
            feed(process, stream(), megabytes)
            process.stdin.close()
            process.wait()
            yield verdict(f"MB/s, {stream.__name__}", megabytes / (time.perf_counter() - start), at_least=target)


def memory(_folder):
    for stream, megabytes in ((healthy, 200), (failing, 30), (distinct, 6), (one_line, 200)):
        with following(reports=subprocess.DEVNULL) as process:
            texts, sizes = stream(), []
            for _ in range(4):
                feed(process, texts, megabytes)
                sizes.append(psutil.Process(process.pid).memory_info().rss / MB)
            work = f"MB grown from {2 * megabytes} to {4 * megabytes} MB of log, {stream.__name__}"
            yield verdict(work, sizes[-1] - sizes[1], at_most=5, detail=f"{sizes[-1]:.0f} MB in all")


def idle(folder):
    (log := folder / "quiet.log").write_text(SERVED)
    with following(log) as process:
        time.sleep(3)
        before = sum(psutil.Process(process.pid).cpu_times()[:2])
        time.sleep(20)
        used = sum(psutil.Process(process.pid).cpu_times()[:2]) - before
        yield verdict("percent of a core, idle", 100 * used / 20, at_most=1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (delay, throughput, memory, idle)}
    with tempfile.TemporaryDirectory() as scratch:
        held = [holds for name in sys.argv[1:] or parts for holds in parts[name](Path(scratch))]
    sys.exit(not all(held))
