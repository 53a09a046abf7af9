"""Each way of reading a stack, and the reason when none works."""

import glob
import json
import os
import shutil
import subprocess
import sys

import pytest
from support.launching import PATIENCE, command, records, running, until

KILL = ("--stall", "2s", "--on-stall", "kill")
SLEEPER = """\
import threading, time
threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
def wait_for_data():
    time.sleep(999)
wait_for_data()
"""
HOLDS_THE_LOCK = "import ctypes\ndef native():\n    ctypes.PyDLL(None).sleep(999)\nnative()\nprint('interrupted')\n"


@pytest.fixture
def refusing_py_spy(tmp_path, monkeypatch):
    """It says what the real one does under Yama."""
    stand_in = tmp_path / "py-spy"
    stand_in.write_text(
        "#!/bin/sh\necho 'Permission Denied: Try running again with elevated permissions' >&2\nexit 1\n"
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def killed_at(source, python=sys.executable, before=()):
    done = subprocess.run(
        [*before, *command([python, "-c", source], *KILL)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == -15 and not done.stdout, done
    (process,) = json.loads((records()[-1] / "stacks.json").read_text())["processes"]
    return process["route"], process["frames"][-1]["function"], process["frames"][-1]["line"]


def test_py_spy():
    assert killed_at(SLEEPER) == ("py-spy", "wait_for_data", 5)


@pytest.mark.usefixtures("refusing_py_spy")
def test_the_hook_when_py_spy_is_refused():
    assert killed_at(SLEEPER) == ("hook", "wait_for_data", 5)


def test_the_hook_when_the_kernel_refuses():
    """A process that is not dumpable may be traced only with CAP_SYS_PTRACE."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, to take a capability from root")
    before = ("setpriv", "--bounding-set=-sys_ptrace") if os.geteuid() == 0 else ()
    source = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); " + SLEEPER
    assert killed_at(source, before=before) == ("hook", "wait_for_data", 5)


@pytest.mark.slow
@pytest.mark.usefixtures("refusing_py_spy")
def test_faulthandler_when_a_native_call_holds_the_interpreter():
    assert killed_at(HOLDS_THE_LOCK) == ("faulthandler", "native", 3)


def test_the_hook_can_be_found_before_the_first_line_of_a_job_or_its_child():
    """A job may take the interpreter's lock at once, and never give it up."""
    source = (
        "import os\n"
        "def hooks(): return sum('gpuwhy' in open(f'/proc/self/task/{t}/comm').read() for t in os.listdir(TASKS))\n"
        "TASKS, found = '/proc/self/task', []\n"
        "for _ in range(20):\n"
        "    os.fork() or os._exit(hooks())\n"
        "    found.append(os.WEXITSTATUS(os.wait()[1]))\n"
        "print(hooks(), set(found))\n"
    )
    done = subprocess.run(command([sys.executable, "-c", source], "--stall", "1m"), capture_output=True, text=True)
    assert done.stdout == "1 {1}\n"


@pytest.mark.usefixtures("refusing_py_spy")
def test_with_no_route_the_reason_is_given_and_the_job_lives():
    with running([sys.executable, "-I", "-c", SLEEPER], *KILL) as process:
        said = process.stderr.readline()
        assert "left running" in said and "ptrace is restricted" in said and "no hook" in said
        assert process.poll() is None


@pytest.mark.usefixtures("refusing_py_spy")
def test_a_forked_child_answers_too():
    with running([sys.executable, "-c", "import os; os.fork() and os.wait(); " + SLEEPER], "--stall", "2s"):
        path = until(lambda: records() and next(records()[-1].glob("stacks.json"), None))
        parent, child = json.loads(path.read_text())["processes"]
    assert not parent["helper"] and child["helper"] and child["frames"][-1]["function"] == "wait_for_data"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.7", "3.8", "3.12", "3.13", "3.14"])
@pytest.mark.usefixtures("refusing_py_spy")
def test_the_hook_in_other_pythons(version):
    found = glob.glob(os.path.expanduser(f"~/.pyenv/versions/{version}.*/bin/python"))
    if not found:
        pytest.skip(f"needs Python {version} from pyenv")
    assert killed_at(SLEEPER, found[0]) == ("hook", "wait_for_data", 5)
