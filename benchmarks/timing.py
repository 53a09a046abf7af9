"""Times whole commands side by side, so that their ratio holds on a noisy machine."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

GPUWHY = str(Path(sys.executable).with_name("gpuwhy"))
BARE_PYTHON = [sys.executable, "-c", "pass"]


def seconds(command, **options):
    start = time.perf_counter()
    subprocess.run(command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options})
    return time.perf_counter() - start


def medians(*commands, laps=5, **options):
    """The median seconds of each command, run in turn after one lap that warms the caches."""
    times = [[seconds(command, **options) for command in commands] for _ in range(laps + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def peak_megabytes(command):
    """The largest resident size of any one process of the command."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, *command])) * 1024 / 1e6


def verdict(work, measured, *, at_most=None, at_least=None, detail=""):
    """Prints one row, and returns whether the target holds."""
    holds = measured <= at_most if at_least is None else measured >= at_least
    target = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"{'ok  ' if holds else 'MISS'} {work}: {measured:.2f} ({target}) {detail}", flush=True)
    return holds
