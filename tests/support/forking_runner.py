"""Runs many scripts for the price of one import of PyTorch: each in a fork, with its output in `NAME.log`."""

import importlib
import os
import runpy
import sys
import traceback

preloaded, scripts = sys.argv[1].split(","), sys.argv[2:]
for name in preloaded:
    importlib.import_module(name)
for script in scripts:
    pid = os.fork()
    if pid == 0:
        log = os.open(script[:-3] + ".log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1), os.dup2(log, 2)
        try:
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        except BaseException:
            traceback.print_exc()
        sys.stdout.flush(), sys.stderr.flush()
        os._exit(0)
    os.waitpid(pid, 0)
    print(script[:-3], pid, flush=True)
