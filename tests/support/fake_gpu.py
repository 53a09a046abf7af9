"""What a test's job calls in place of allocating GPU memory. It needs nothing but the standard library."""

import os


def allocate(size, gpu=None, pid=None, kind="compute", state=None):
    """Holds `size` bytes until the process ends. Without `gpu`, on the first one that it can see."""
    if gpu is None:
        gpu = int(os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])
    folder = f"{state or os.environ['FAKE_NVML_STATE']}.d"
    name = f"{gpu}.{pid or os.getpid()}"
    with open(f"{folder}/new-{name}", "w") as file:
        file.write(f"{kind} {size}")
    os.replace(f"{folder}/new-{name}", f"{folder}/{name}")
