"""How fast output passes through `gpuwhy run`, against `tee` on a pipe and `script` on a terminal.

Whole commands are timed, so gpuwhy's launch counts against it.
"""

import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time

from timing import GPUWHY, verdict

LINE = "[rank0]: epoch 3 step {:7d}/1000000 loss 0.4312 lr 3.0e-04 grad_norm 1.27 tokens/s 48211 mem 61.3GiB\n"
CHATTY = [sys.executable, "-c", f"import os\nfor step in range(2_000_000): os.write(1, {LINE.encode()!r})"]


def seconds(command, terminal):
    reader, writer = os.openpty() if terminal else os.pipe()
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer) as process:
        os.close(writer)
        with contextlib.suppress(OSError):
            while os.read(reader, 1 << 20):
                pass
    os.close(reader)
    assert process.returncode == 0
    return time.perf_counter() - start


def compare(work, job, terminal, folder):
    copy = f"{folder}/copy"
    rival = ["script", "-qec", shlex.join(job), copy] if terminal else ["sh", "-c", f"{shlex.join(job)} | tee {copy}"]
    laps = []
    for _ in range(5):
        laps.append((seconds(rival, terminal), seconds([GPUWHY, "run", "--", *job], terminal)))
        os.unlink(copy)
    theirs, ours = map(statistics.median, zip(*laps, strict=True))
    name = f"{work}, times the speed of {'script' if terminal else 'tee'}"
    return verdict(name, theirs / ours, at_least=0.8, detail=f"{ours:.2f} s against {theirs:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        log = f"{folder}/train.log"
        with open(log, "w") as file:
            file.writelines(map(LINE.format, range(1_000_000)))
        results = [
            compare("1 GB through a pipe", ["cat", *[log] * 10], False, folder),
            compare("2 million writes through a pipe", CHATTY, False, folder),
            compare("100 MB on a terminal", ["cat", log], True, folder),
        ]
        return all(results)


if __name__ == "__main__":
    sys.exit(not main())
