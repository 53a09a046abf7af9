"""Under Yama, each process of the job names gpuwhy as its tracer. A preloaded prctl shows the calls."""

import os
import shutil
import subprocess
import sys

import pytest

from gpuwhy import inside
from gpuwhy.launch import hook_variables

PRCTL = r"""
#include <stdio.h>
int prctl(int option, unsigned long tracer) { if (option == 0x59616d61) dprintf(1, "tracer %lu\n", tracer); return 0; }
"""
JOB = """
import ctypes, os, subprocess, sys
print("started", flush=True)
ctypes.CDLL(None).prctl(0x59616D61, 7)
if os.fork() == 0:
    print("forked", flush=True)
    os._exit(0)
os.wait()
subprocess.run([sys.executable, "-c", "print('spawned')"])
"""
UNHOOKED = ["started", "tracer 7", "forked", "spawned"]


@pytest.fixture
def printed(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = tmp_path / "prctl.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=PRCTL, text=True, check=True)
    monkeypatch.setattr(hook_variables, "_PTRACE_SCOPE", tmp_path / "ptrace_scope")

    def launched(scope, **changes):
        if scope is not None:
            (tmp_path / "ptrace_scope").write_text(f"{scope}\n")
        variables = os.environ | hook_variables.hook_variables(str(tmp_path), os.environ) | changes
        variables |= {"LD_PRELOAD": str(library), "GPUWHY_HOOK_FAULTS": "1"}
        result = subprocess.run([sys.executable, "-c", JOB], env=variables, capture_output=True, text=True)
        assert result.stderr == ""
        return result.stdout.splitlines()

    return launched


def test_each_process_names_gpuwhy_first_and_never_after_the_job_s_own_choice(printed):
    ours = f"tracer {os.getpid()}"
    assert printed(1) == [ours, "started", "tracer 7", ours, "forked", ours, "spawned"]


@pytest.mark.parametrize("scope", [None, 0, 2])
def test_nobody_is_named_where_it_would_not_help(printed, scope):
    assert printed(scope) == UNHOOKED


def test_a_stranger_that_has_gpuwhy_s_pid_is_not_named(printed):
    assert printed(1, **{inside.TRACER: f"{os.getpid()}:1"}) == UNHOOKED
