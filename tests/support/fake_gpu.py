"""What a test's job calls in place of allocating GPU memory. It needs nothing but the standard library."""

import contextlib
import os
import time


def allocate(size, gpu=None, pid=None, kind="compute", state=None, busy=0):
    """Holds `size` bytes, and keeps the GPU `busy` for that percent of the time, until the process ends or calls again.

    Without `gpu`, on the first one that it can see.
    """
    if gpu is None:
        gpu = int(os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])
    folder = f"{state or os.environ['FAKE_NVML_STATE']}.d"
    name = f"{gpu}.{pid or os.getpid()}"
    with open(f"{folder}/new-{name}", "w") as file:
        file.write(f"{kind} {size} {busy}")
    os.replace(f"{folder}/new-{name}", f"{folder}/{name}")


def await_sample(text):
    """Waits until the record's timeline holds `text`, such as a pid or a size."""
    path = os.path.join(os.environ["GPUWHY_RECORD"], "timeline.jsonl")
    text = f":{text}," if isinstance(text, int) else text  # a short pid is often a part of some size
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError), open(path) as file:
            if text in file.read():
                return
        time.sleep(0.02)
    raise SystemExit(f"{text} was never sampled")
