"""What the hook costs a job: at Python's start, in a launch-bound step and a tiny one, and for failed allocations.

    python benchmarks/hook_cost.py [PYTHON]

PYTHON has PyTorch and transformers. With no GPU, the steps run on the CPU and the failures are raised by the job.
Several copies of the job, half of them with the hook, take their steps in turn on one core.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from gpuwhy import inside
from gpuwhy.inside.ptracer import identity
from gpuwhy.launch.hook_variables import hook_variables

STARTS, PAIRS, LAPS, FAILURES = 100, 4, 40, 300
JOB = f"""
import os, sys, time, torch, transformers
device = "cuda" if torch.cuda.is_available() else "cpu"
shape = transformers.GPT2Config(n_layer=12, n_embd=64, n_head=2, vocab_size=256, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(shape).to(device)
optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.ones(1, 16, dtype=torch.long, device=device)

def step():
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

def fail():
    loss = model(tokens, labels=tokens).loss
    for _ in range({FAILURES}):
        try:
            if device == "cuda":
                torch.empty(1 << 40, device=device)
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        except torch.cuda.OutOfMemoryError:
            pass

step(), step()
for thread in os.listdir("/proc/self/task"):
    os.sched_setaffinity(int(thread), [max(os.sched_getaffinity(int(thread)))])
for line in sys.stdin:
    start = time.perf_counter()
    globals()[line.strip()]()
    print(time.perf_counter() - start, flush=True)
"""
# Copies of a job differ by more than this costs, so one copy takes short laps with the loss read and not read.
TINY_JOB = """
import statistics, time, torch
device = "cuda" if torch.cuda.is_available() else "cpu"
model, x = torch.nn.Linear(8, 1).to(device), torch.ones(4, 8, device=device)
optimizer, tapped = torch.optim.SGD(model.parameters(), 0.001), torch.autograd._make_grads
clock = time.perf_counter if device == "cuda" else time.process_time  # which a busy machine disturbs less

def lap(way, steps=5):
    torch.autograd._make_grads = way
    start = clock()
    for _ in range(steps):
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return (clock() - start) / steps

lap(tapped, 1000)  # the first passes are all read
laps = [[lap(way) for way in (tapped.__wrapped__, tapped, tapped, tapped.__wrapped__)] for _ in range(4000)]
plain = statistics.mean(a + d for a, _, _, d in laps) / 2
added = statistics.mean(b + c for _, b, c, _ in laps) / 2 - plain
print(f"a step of {plain * 1e6:.0f} us, with its loss read: {added * 1e6:.1f} us more, {added / plain:+.1%}")
"""


def start_seconds(python, variables):
    start = time.perf_counter()
    subprocess.run([python, "-c", "pass"], env=variables, check=True)
    return time.perf_counter() - start


def seconds(job, work):
    print(work, file=job.stdin, flush=True)
    return float(job.stdout.readline())


def main():
    python = sys.argv[1] if sys.argv[1:] else sys.executable
    with tempfile.TemporaryDirectory() as record:
        bare = {**os.environ, "OMP_NUM_THREADS": "1", "TRANSFORMERS_VERBOSITY": "error"}
        bare.pop("PYTHONDONTWRITEBYTECODE", None)
        ways = (bare, bare | hook_variables(record, bare))
        under_yama = ways[1] | {inside.TRACER: identity(os.getpid())}
        starts = [[start_seconds(python, way) for way in (*ways, under_yama)] for _ in range(STARTS)]
        added = [statistics.median(each[way] - each[0] for each in starts) * 1e3 for way in (1, 2)]
        print(f"Python's start: {added[0]:.1f} ms more, or {added[1]:.1f} under Yama (target: under 5)", flush=True)
        subprocess.run([python, "-c", TINY_JOB], env=ways[1], check=True)

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        jobs = [subprocess.Popen([python, "-c", JOB], env=way, **pipes) for way in ways * PAIRS]
        laps = [[seconds(job, "step") for job in jobs] for _ in range(LAPS)]
        steps = [statistics.median(column) for column in zip(*laps, strict=True)]
        plain, hooked = statistics.mean(steps[::2]), statistics.mean(steps[1::2])
        spread = max(steps[::2]) / min(steps[::2]) - 1
        print(f"a step of {plain * 1e3:.1f} ms: {hooked / plain - 1:+.1%} (target: under 1%)")
        print(f"copies without the hook differ by {spread:.1%}")
        failing = [seconds(job, "fail") for job in jobs]
        usual = statistics.median(failing[1::2]) - statistics.median(failing[::2])
        worst = max(failing[1::2]) - min(failing[::2])
        print(f"{FAILURES} failed allocations: {usual:.2f} s more, and at worst {worst:.2f} (target: under 1)")
        for job in jobs:
            job.communicate()
        if not any(name.startswith("memory.") for name in os.listdir(os.path.join(record, "inside"))):
            sys.exit("the hook took no census")


if __name__ == "__main__":
    main()
