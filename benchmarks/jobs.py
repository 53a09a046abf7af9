"""The speed and memory of `gpuwhy explain --jobs`, in each format. Needs 600 MB of temporary disk.

python benchmarks/jobs.py [SHARE_THAT_FAILS] [--keep FOLDER]
"""

import argparse
import compileall
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from explain import ASSERTED, LOST_PEER, OUT_OF_MEMORY, traceback, training
from timing import GPUWHY, verdict

import gpuwhy

ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
WARNING = "/opt/venv/lib/python3.12/site-packages/torch/amp.py:250: UserWarning: autocast is deprecated\n  warn(text)\n"


def write_tree(folder, count, share):
    """200 users on 64 nodes, of which gpu017 is bad. Each job has 50 KB of output, a file of errors and a sacct row."""
    chance, rows = random.Random(0), ["JobID|JobName|User|State|ExitCode|Start|Elapsed|NodeList|AllocTRES"]
    bodies = [training(50_000, seed).replace(b"node17", b"@node@") for seed in range(20)]
    for job in range(1_000_000, 1_000_000 + count):
        user, node = f"u{chance.randrange(200):03}", f"gpu{chance.randrange(64):03}"
        errors = [
            OUT_OF_MEMORY.replace("390.19", f"{job % 900}.19"),
            f"FileNotFoundError: [Errno 2] No such file or directory: '/data/{user}/shard{job}.bin'",
            f"KeyError: 'layer{job % 7}'",
            ASSERTED.format(thread=job % 32) + "RuntimeError: CUDA error: device-side assert triggered",
            LOST_PEER,
        ]
        error = chance.choice(errors) if chance.random() < share else None
        error = ILLEGAL if node == "gpu017" and chance.random() < 0.8 else error
        opening = f"Running on {node}\ntorch 2.{job % 4 + 4}.1\npython train.py --lr 0.{job % 5} --batch_size 64\n"
        body = chance.choice(bodies).replace(b"@node@", node.encode())
        (folder / user).mkdir(exist_ok=True, parents=True)
        (folder / user / f"train-{job}.out").write_bytes(opening.encode() + body + b"Training finished\n" * (not error))
        last = traceback(error).replace(b"/home/user", f"/home/{user}".encode()) if error else b""
        (folder / user / f"train-{job}.err").write_bytes(WARNING.encode() * (job % 2) + last)
        start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1.74e9 + job % 1_000_000 * 200))
        ending = "FAILED|1:0" if error else "COMPLETED|0:0"
        rows.append(f"{job}|train|{user}|{ending}|{start}|0{job % 9}:10:00|{node}|cpu=8,gres/gpu={job % 4 + 1}")
    (folder / "sacct.txt").write_text("\n".join(rows) + "\n")
    return folder


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def megabytes(command):
    """The peak of all its processes together, with each shared page counted once."""
    running, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while running.poll() is None:
        try:
            peak = max(peak, sum(each.memory_full_info().pss for each in (running, *running.children())))
        except psutil.Error:
            continue
        time.sleep(0.1)
    return peak / 1e6


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("share", nargs="?", type=float, default=0.3)
    parser.add_argument("--keep", type=Path, help="only write the large tree, in this folder")
    options = parser.parse_args()
    if options.keep:
        write_tree(options.keep, 10_000, options.share)
        return 0
    compileall.compile_dir(gpuwhy.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (write_tree(Path(scratch, str(count)), count, options.share) for count in (2000, 10_000))
        assert b"drain gpu017" in subprocess.check_output([GPUWHY, "explain", "--jobs", large])
        holds = []
        for name in ("text", "json", "csv", "markdown", "html"):
            command = [GPUWHY, "explain", "--format", name, "--jobs"]
            few, many = seconds([*command, small]), seconds([*command, large])
            holds += [
                verdict(f"{name}: 10,000 jobs, seconds", many, at_most=15),
                verdict("  in times 2,000 jobs", many / few, at_most=5.5),
                verdict("  megabytes", megabytes([*command, large]), at_most=300),
            ]
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
