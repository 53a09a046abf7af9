"""What the hook costs a job: at Python's start, in a launch-bound step and a tiny one, and for failed allocations.

PYTHON has PyTorch and transformers. With no GPU, the steps run on the CPU and the failures are raised by the job.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from gpuwhy import inside
from gpuwhy.inside.ptracer import identity
from gpuwhy.launch.hook_variables import hook_variables

STARTS, COPIES, FAILURES = 100, 3, 300
MODEL = """
import statistics, sys, time, torch, transformers
device = "cuda" if torch.cuda.is_available() else "cpu"
shape = transformers.GPT2Config(n_layer=12, n_embd=64, n_head=2, vocab_size=256, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(shape).to(device)
optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.ones(1, 16, dtype=torch.long, device=device)

def step():
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

step(), step()
"""
# In a step the hook only reads the loss. Copies of a job differ by more than that costs, so one copy takes laps with
# the loss read and not read. A lap is longer than the hook's pause between two readings, which is then paid as usual.
STEPS = """
line, x = torch.nn.Linear(8, 1).to(device), torch.ones(4, 8, device=device)
descent, tapped = torch.optim.SGD(line.parameters(), 0.001), torch.autograd._make_grads
clock = time.perf_counter if device == "cuda" else time.process_time  # which a busy machine disturbs less

def tiny_step():
    line(x).square().mean().backward()
    descent.step()
    descent.zero_grad()

def lap(work, way):
    torch.autograd._make_grads, count, start = way, 0, clock()
    while clock() < start + 0.12:
        work()
        count += 1
    return (clock() - start) / count

def compare(work, seconds):
    plain, added, end = [], [], time.monotonic() + seconds
    while time.monotonic() < end:
        a, b, c, d = (lap(work, way) for way in (tapped.__wrapped__, tapped, tapped, tapped.__wrapped__))
        plain.append((a + d) / 2), added.append((b + c) / (a + d) - 1)
    doubt = 2 * statistics.stdev(added) / len(added) ** 0.5
    size, share = statistics.mean(plain) * 1e3, statistics.mean(added)
    print(f"a step of {size:.3g} ms: {share:+.1%}, give or take {doubt:.1%} (target: under 1%)", flush=True)

for _ in range(1000):  # the first passes are all read
    tiny_step()
compare(step, float(sys.argv[1]))
compare(tiny_step, float(sys.argv[1]) / 2)
"""
# All that the hook does for a failure is in the error's __init__. The driver's own time varies by more than that takes.
FAILING = f"""
loss, kind, spent = model(tokens, labels=tokens).loss, torch.cuda.OutOfMemoryError, []

def timed(error, *arguments, make=kind.__init__):
    start = time.perf_counter()
    make(error, *arguments)
    spent.append(time.perf_counter() - start)

kind.__init__, began = timed, time.perf_counter()
for _ in range({FAILURES}):
    try:
        if device == "cuda":
            torch.empty(1 << 40, device=device)
        raise kind("CUDA out of memory.")
    except kind:
        pass
assert len(spent) == {FAILURES}
print(sum(spent), time.perf_counter() - began)
"""


def start_seconds(python, variables):
    start = time.perf_counter()
    subprocess.run([python, "-c", "pass"], env=variables, check=True)
    return time.perf_counter() - start


def time_starts(python, bare, hooked):
    under_yama = hooked | {inside.TRACER: identity(os.getpid())}
    starts = [[start_seconds(python, way) for way in (bare, hooked, under_yama)] for _ in range(STARTS)]
    added = [statistics.median(each[way] - each[0] for each in starts) * 1e3 for way in (1, 2)]
    print(f"Python's start: {added[0]:.1f} ms more, or {added[1]:.1f} under Yama (target: under 5)", flush=True)


def time_failures(python, hooked):
    words = [python, "-c", MODEL + FAILING]
    jobs = [subprocess.Popen(words, env=hooked, stdout=subprocess.PIPE) for _ in range(COPIES)]
    for spent, whole in sorted(tuple(map(float, job.communicate()[0].split())) for job in jobs):
        print(f"{FAILURES} failed allocations: {spent:.2f} s in the hook, of {whole:.2f} (target: under 1)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", metavar="PYTHON", nargs="?", default=sys.executable)
    parser.add_argument("--seconds", type=float, default=30, help="for the steps: more give less doubt, 0 skips them")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as record:
        bare = {**os.environ, "OMP_NUM_THREADS": "1", "TRANSFORMERS_VERBOSITY": "error"}
        bare.pop("PYTHONDONTWRITEBYTECODE", None)
        hooked = bare | hook_variables(record, bare)
        time_starts(given.python, bare, hooked)
        time_failures(given.python, hooked)
        if not any(name.startswith("memory.") for name in os.listdir(os.path.join(record, "inside"))):
            sys.exit("the hook took no census")
        if given.seconds:
            subprocess.run([given.python, "-c", MODEL + STEPS, str(given.seconds)], env=hooked, check=True)


if __name__ == "__main__":
    main()
