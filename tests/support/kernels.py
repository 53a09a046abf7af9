"""A real Jupyter kernel, on loopback."""

import contextlib
import json
import os

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager


@contextlib.contextmanager
def kernel(python, folder, variables=None):
    """Gives a function that runs a cell, and returns what the kernel put beneath it."""
    (folder / "kernels" / "here").mkdir(parents=True)
    spec = {"argv": [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"], "display_name": "here"}
    (folder / "kernels" / "here" / "kernel.json").write_text(json.dumps(spec))
    specs = KernelSpecManager(kernel_dirs=[str(folder / "kernels")])
    manager = KernelManager(kernel_name="here", kernel_spec_manager=specs, ip="127.0.0.1")
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder / "ipython"), **(variables or {})})
    client = manager.client()

    def cell(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=120, stop_on_error=False)
        return [(m["msg_type"], m["content"]) for m in messages if m["msg_type"] not in ("status", "execute_input")]

    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
