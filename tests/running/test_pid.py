"""`gpuwhy explain --pid`, on real processes that hold the stand-in's GPU."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
from support.fake_nvml import DRIVER_NOT_LOADED
from support.launching import GPUWHY, Terminal, job, running, until
from support.stretches import BACKWARD, LOOP, MODULE, NEXT, lib, own, rank, stretch

from gpuwhy.diagnosis.drivers import drivers_of
from gpuwhy.engine.verdict import diagnose
from gpuwhy.running.standstill import hang_facts, hangs

PRELUDE = f"""\
import os, queue, socket, sys, threading, time; sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
from fake_gpu import allocate; ready = lambda: open("ready", "w").close()
"""
FED_SLOWLY = """
    def batches():
        while True:
            yield sum(range(300_000))
    allocate(1 << 30, busy={busy}); ready()
    for batch in batches():
        pass
"""


@pytest.fixture
def start(machine, tmp_path):
    machine.add_gpus()
    started = []

    def start(source, **settings):
        (tmp_path / "job.py").write_text(PRELUDE + textwrap.dedent(source).lstrip("\n"))
        # As a script or a launcher would, so that the work is that of a child.
        words = ["sh", "-c", '"$0" job.py; exit', sys.executable]
        started.append(subprocess.Popen(words, cwd=tmp_path, start_new_session=True, **settings))
        until((tmp_path / "ready").exists)
        return started[-1].pid

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def explain(pid, *options):
    words = [*GPUWHY, "explain", "--pid", str(pid), "--for", "4", *options]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if "json" in options else done.stdout


def test_a_healthy_job_gets_one_line_with_its_figures(start):
    pid = start(FED_SLOWLY.format(busy=97))
    [line] = explain(pid).splitlines()
    assert line.startswith(f"gpuwhy: pid {pid} is working: GPU 0 97% busy, 1.0 GiB, ") and " cores, over " in line


@pytest.mark.slow
def test_a_slow_job_gets_its_line_and_a_fix(start):
    report = explain(start(FED_SLOWLY.format(busy=10)), "--format", "json")
    [warning] = report["warnings"]
    assert (warning["id"], warning["where"]["line"], report["outcome"]) == ("slow.input", 5, "unknown")
    assert warning["where"]["file"].endswith("job.py") and warning["fix"]


@pytest.mark.slow
def test_without_stacks_it_gives_the_figures_and_says_what_is_missing(start, tmp_path, monkeypatch):
    pid = start(FED_SLOWLY.format(busy=10))
    (tmp_path / "py-spy").write_text("#!/bin/sh\necho 'Permission Denied: Try running again with sudo' >&2; exit 1\n")
    (tmp_path / "py-spy").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    said = " ".join(explain(pid).split())
    assert "leaves its GPU waiting: GPU 0 10% busy" in said and "ptrace is restricted" in said and "slow." not in said


@pytest.mark.slow
def test_without_a_driver_it_says_so(start, machine):
    pid = start(FED_SLOWLY.format(busy=10))
    machine.set(init=DRIVER_NOT_LOADED)
    said = explain(pid)
    assert "is working" in said and "this machine's GPUs" in said and "slow." not in said


@pytest.mark.slow
def test_a_deadlock_is_a_finding_that_is_never_certain(start):
    pid = start("allocate(1 << 30); lock = threading.Lock(); lock.acquire(); ready()\nlock.acquire()")
    finding = explain(pid, "--format", "json")["findings"][0]
    assert (finding["confidence"], finding["where"]["line"]) == ("possible", 4)
    assert finding["next_test"]["command"] == f"gpuwhy explain --pid {pid} --for 5m"


@pytest.mark.slow
def test_a_busy_neighbour_does_not_hide_a_deadlock(start, machine):
    machine.hold(0, 1 << 30, busy=100)
    pid = start("allocate(1 << 30); lock = threading.Lock(); lock.acquire(); ready()\nlock.acquire()")
    assert [each["cause"] for each in explain(pid, "--format", "json")["findings"]][:1] == ["code.stuck"]


@pytest.mark.slow
def test_a_neighbours_work_is_not_taken_for_the_jobs(start, machine):
    machine.hold(0, 1 << 30, busy=100)
    said = " ".join(explain(start("allocate(1 << 30); ready()\nqueue.Queue().get()")).split())
    assert "is idle" in said and "GPU 0 100% busy (0% with this job)" in said


@pytest.mark.slow
def test_a_threads_id_stands_for_its_process(start, tmp_path):
    waits = "t = threading.Thread(target=time.sleep, args=[600]); t.start(); open('tid', 'w').write(str(t.native_id))\n"
    start(waits + textwrap.dedent(FED_SLOWLY.format(busy=97)))
    assert "is working: GPU 0 97% busy" in explain((tmp_path / "tid").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    "waits", ["socket.create_server(('127.0.0.1', 0)).accept()", "time.sleep(600)", "queue.Queue().get()"]
)
def test_an_idle_server_does_not_hang(start, waits):
    said = explain(start(f"allocate(1 << 30); ready()\n{waits}"))
    assert "is idle" in said and "job.py:4" in said and "error" not in said


@pytest.mark.slow
def test_a_stopped_job_is_left_stopped(start):
    pid = start(FED_SLOWLY.format(busy=0))
    os.killpg(pid, signal.SIGSTOP)
    assert "is stopped" in explain(pid) and "State:\tT" in Path(f"/proc/{pid}/status").read_text()


@pytest.mark.slow
def test_the_file_that_it_prints_to_is_read_for_a_spoilt_loss(start, tmp_path):
    spoilt = "for step in range(60): print('step', step, 'loss', 'nan' if step >= 20 else 1.5, flush=True)\n"
    with open(tmp_path / "nohup.out", "w") as file:
        pid = start(spoilt + textwrap.dedent(FED_SLOWLY.format(busy=97)), stdout=file)
    said = explain(pid)
    assert "NaN since step 20" in said and "is working" not in said


@pytest.mark.slow
def test_any_process_that_pgrep_finds_under_run_stands_for_the_job(machine, tmp_path):
    machine.add_gpus()
    (tmp_path / "job.py").write_text(PRELUDE + textwrap.dedent(FED_SLOWLY.format(busy=97)))
    with running([sys.executable, "job.py"], cwd=tmp_path) as wrapper:
        until((tmp_path / "ready").exists)
        found = [
            wrapper.pid,
            *(each.pid for each in psutil.Process(wrapper.pid).children() if "job.py" in each.cmdline()),
        ]
        assert ["is working: GPU 0 97% busy" in explain(pid, "--for", "2") for pid in found] == [True] * 3


@pytest.mark.slow
def test_under_run_the_records_warnings_are_given(machine, tmp_path):
    machine.add_gpus()
    with running(job("for step in range(60): print('step', step, 'loss nan')\ninput()")) as wrapper:
        assert "numeric.nan" in wrapper.stderr.readline()
        assert [each["id"] for each in explain(wrapper.pid, "--for", "2", "--format", "json")["warnings"]] == [
            "numeric.nan"
        ]


def test_a_job_that_ends_is_not_waited_for(start):
    pid = start("ready(); time.sleep(600)")
    with subprocess.Popen([*GPUWHY, "explain", "--pid", str(pid), "--for", "10m"], stdout=subprocess.PIPE) as look:
        until(lambda: "py-spy" in [each.name() for each in psutil.Process(look.pid).children()])
        os.killpg(pid, signal.SIGKILL)
        assert b"has ended" in look.communicate()[0]


@pytest.mark.slow
def test_a_terminal_shows_progress(start):
    with Terminal([*GPUWHY, "explain", "--pid", str(start(FED_SLOWLY.format(busy=97))), "--for", "3"]) as terminal:
        terminal.expect("1 of 3 s")
        terminal.expect("is working")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("--pid 4194999", "no process has pid 4194999"),
        ("--pid train.py", "not the number of a process"),
        ("--pid 1 --for 1s", "between 2s and 60m"),
        ("--pid 1 --for soon", "not a duration"),
        ("--for 5s", "--for needs --pid"),
        ("--pid 1 train.log", "--pid takes no path"),
    ],
)
def test_bad_usage(words, says):
    done = subprocess.run([*GPUWHY, "explain", *words.split()], capture_output=True, text=True)
    assert done.returncode == 2 and says in done.stderr


BARRIER = own(60, "dist.barrier()") + lib("torch/distributed/distributed_c10d.py:barrier")
PROMPT = own(63, "question = input()")
ASLEEP, ONE_LINE = own(61, "time.sleep(9999)"), own(62, "out.append(f(batch))")


@pytest.mark.parametrize(
    ("seen", "is_hung"),
    [
        pytest.param(stretch(rank([BARRIER], 0), rank([ASLEEP], 1, cpu=0), busy=(1, 0)), True, id="NCCL spins"),
        pytest.param(stretch(rank([BARRIER], 0, cpu=0), rank([BACKWARD], 1, cpu=0), busy=0), True, id="Gloo rests"),
        pytest.param(stretch(rank([LOOP + NEXT], cpu=0, workers=[(0, 0)]), busy=0), True, id="resting workers"),
        pytest.param(stretch(rank([LOOP + NEXT], cpu=0, workers=[(1, 0)]), busy=0), False, id="a slow worker"),
        pytest.param(stretch(rank([BARRIER], 0), rank([ONE_LINE], 1), busy=(1, 0)), False, id="one rank computes"),
        pytest.param(stretch(rank([BARRIER], 0), rank([BARRIER], 1), busy=1), False, id="all are busy"),
        pytest.param(stretch(rank([PROMPT], 0, cpu=0), rank([BARRIER], 1), busy=(0, 1)), False, id="a server's ranks"),
        pytest.param(stretch(rank([ONE_LINE]), busy=0.9), False, id="a loop of one line"),
        pytest.param(stretch(rank([ONE_LINE + MODULE], cpu=0), busy=1), False, id="a long kernel"),
        pytest.param(stretch(rank([ONE_LINE], cpu=0), busy=0, io_bytes=1 << 30), False, id="a long read"),
        pytest.param(stretch(rank(None, cpu=0), busy=0), False, id="no stacks"),
        pytest.param(stretch(rank([ONE_LINE + lib("../subprocess.py:_try_wait")], cpu=0), busy=0), False, id="a child"),
    ],
)
def test_a_hang_needs_more_than_a_stack_that_stays(seen, is_hung):
    assert hangs(drivers_of([seen, seen])) == is_hung


@pytest.mark.parametrize(("other", "blamed"), [(ASLEEP, 1), (BARRIER, None)])
def test_a_rank_in_the_backward_pass_may_be_the_one_that_waits(other, blamed):
    seen = stretch(rank([BACKWARD], 0, cpu=0), rank([other], 1, cpu=0), busy=0)
    assert diagnose(hang_facts(drivers_of([seen, seen]), "node", 2)).findings[0].where.rank == blamed


@pytest.mark.slow
@pytest.mark.parametrize(("step", "is_hung"), [("os.write(1, b'.')", False), ("pass", True)])
def test_a_step_too_short_to_be_sampled_shows_in_its_output(start, step, is_hung):
    source = f"""
        lock = threading.Lock(); lock.acquire(); ready()
        while True: lock.acquire(timeout=1); {step}
    """
    assert explain(start(source, stdout=subprocess.DEVNULL), "--format", "json")["failed"] == is_hung


@pytest.mark.slow
@pytest.mark.parametrize(
    ("waits", "says"),
    [
        ("for file in [open('lock', 'w'), open('lock', 'w')]: fcntl.flock(file, fcntl.LOCK_EX)", "code.stuck"),
        ("os.readv(os.pipe()[0], [bytearray(1)])", "is idle or hung"),
    ],
)
def test_a_job_that_rests_on_one_line_is_not_called_working(start, waits, says):
    assert says in explain(start(f"import fcntl; ready()\n{waits}"))


@pytest.mark.slow
def test_an_earlier_launchs_loss_in_the_same_file_is_not_this_ones(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "nohup.out").write_text("".join(f"step {step} loss nan\n" for step in range(60)))
    with open(tmp_path / "nohup.out", "a") as log:
        pid = start("print('starting again', flush=True); ready()\nwhile True: pass", stdout=log)
    assert explain(pid, "--format", "json")["warnings"] == []


@pytest.mark.slow
@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_a_job_that_waits_its_turn_at_a_lock_is_not_stuck(start, tmp_path, lock):
    with open(tmp_path / "turn", "w") as held:
        getattr(fcntl, lock)(held, fcntl.LOCK_EX)
        pid = start(f"import fcntl; file = open('turn', 'w'); ready()\nfcntl.{lock}(file, fcntl.LOCK_EX)")
        said = " ".join(explain(pid).split())
    assert f"is waiting for a lock on {tmp_path / 'turn'}, which pid {os.getpid()} (" in said
    assert "code.stuck" not in said
