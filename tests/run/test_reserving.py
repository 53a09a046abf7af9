"""Reservations between launches."""

import contextlib
import fcntl
import os
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support.fake_nvml import GIB
from support.launching import command, job, run, running, until

from gpuwhy.launch.reservation.claims import Board, Claim
from gpuwhy.launch.reservation.reserve import Refusal, Request, reserve

HOLD = ["sh", "-c", "echo $CUDA_VISIBLE_DEVICES; read x; true"]


def is_free(min_free=None):
    with contextlib.suppress(Refusal), reserve(Request(1, min_free)):
        return True
    return False


def claims(state):
    with contextlib.closing(Board()) as board:
        return [claim for claim in board.read() if claim.state == state]


def queued(stack, *options):
    process = stack.enter_context(running(HOLD, "--wait", *(options or ("--gpus", "1"))))
    assert "waiting" in process.stderr.readline()
    return process


@pytest.mark.slow
def test_32_launches_at_once_on_4_gpus_share_none(machine):
    machine.add_gpus(4)
    with contextlib.ExitStack() as stack:
        launches = [stack.enter_context(running(HOLD, "--gpus", "1")) for _ in range(32)]
        given = [launch.stdout.readline().strip() for launch in launches]
        assert sorted(filter(None, given)) == ["0", "1", "2", "3"]
        assert {launch.wait() for launch, gpu in zip(launches, given, strict=True) if not gpu} == {125}


def test_launches_that_race_for_the_same_instant_share_none(machine, tmp_path):
    machine.add_gpus(2)
    racer = """if True:
        import os, sys
        from gpuwhy.host.nvml import Nvml
        from gpuwhy.launch.reservation.reserve import Refusal, Request, reserve
        nvml, won = Nvml(), 0
        snapshot = nvml.snapshot()
        nvml.snapshot = lambda: snapshot  # so that all the time goes into the race
        while won < 100:
            try:
                with reserve(Request(1), nvml=nvml) as reserved:
                    os.mkdir(reserved.gpus[0].uuid)
                    os.sched_yield()
                    os.rmdir(reserved.gpus[0].uuid)
                    won += 1
            except Refusal:
                os.sched_yield()
    """
    racers = [subprocess.Popen([sys.executable, "-c", racer], cwd=tmp_path) for _ in range(6)]
    assert [each.wait() for each in racers] == [0] * 6


def test_waiters_are_served_in_order_and_newcomers_do_not_jump_in(machine):
    machine.add_gpus(2)
    pid = machine.hold(0, GIB)
    with contextlib.ExitStack() as stack:
        large = queued(stack, "--gpus", "2")
        assert f"pid {pid}" in large.stderr.readline()
        first, second = queued(stack, "--gpus", "2"), queued(stack)
        assert "came first" in run(HOLD, "--gpus", "1").stderr
        machine.release(0, pid)
        for launch, gpus in ((large, "0,1\n"), (first, "0,1\n"), (second, "0\n")):
            assert launch.stdout.readline() == gpus
            assert len(claims("held")) == 1
            launch.communicate("\n")


def test_a_stopped_waiter_blocks_nobody(machine):
    pid = machine.add_gpus().hold(0, GIB)
    with contextlib.ExitStack() as stack:
        stopped, later = queued(stack), queued(stack)
        stopped.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(stopped.pid).status() == psutil.STATUS_STOPPED)
        machine.release(0, pid)
        assert later.stdout.readline() == "0\n"
        stopped.send_signal(signal.SIGCONT)
        later.communicate("\n")
        assert stopped.stdout.readline() == "0\n"


def test_a_launch_that_froze_before_confirming_blocks_nobody_for_long(machine):
    machine.add_gpus()
    with contextlib.closing(Board()) as board:
        posting = board.post(Claim("frozen", "trying", (machine.uuid(0),), 1, None, 0, 1, None))
        os.utime(posting.file, (0, 0))
        assert is_free()
        posting.confirm()
        assert not is_free()
        posting.withdraw()


def test_the_wait_has_a_limit(machine):
    machine.add_gpus().hold(0, GIB)
    result = run(HOLD, "--gpus", "1", "--wait-limit", "1s")
    assert (result.returncode, result.stdout, "gave up after 1.0 s" in result.stderr) == (125, "", True)


def test_a_share_counts_until_it_is_allocated_and_not_twice_after(machine):
    machine.add_gpus()
    source = "print(); input(); allocate(30 * GIB); print(); input()"
    with running(job(source), "--gpus", "1", "--min-free", "50G") as process:
        for _ in range(2):
            process.stdout.readline()
            assert (is_free(), is_free(30 * GIB), is_free(29 * GIB)) == (False, False, True)
            print(file=process.stdin, flush=True)


def test_a_gpu_reserved_whole_is_not_shared(machine):
    machine.add_gpus()
    with reserve(Request(1)):
        assert not is_free(GIB)
    assert is_free(GIB)


def words_of(process):
    """None of a helper that has just ended, as the one that asks Python for its packages does."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


@pytest.mark.parametrize("worker", ["start_new_session=True", "env={}"])
@pytest.mark.parametrize("ending", ["the job exits", "gpuwhy is killed first"])
def test_a_reservation_ends_with_the_job_s_last_process(machine, worker, ending):
    machine.add_gpus()
    source = f"print(os.getpid(), subprocess.Popen(['sleep', '600'], {worker}).pid); input()"
    with running(job(source), "--gpus", "1") as process:
        leader, last = (psutil.Process(int(pid)) for pid in process.stdout.readline().split())
        try:
            (tether,) = [each for each in psutil.Process(process.pid).children() if "reservation" in words_of(each)]
            if ending == "gpuwhy is killed first":
                process.kill()
                until(lambda: tether.name() != "sh")
                naps = tether.num_ctx_switches().voluntary
                until(lambda: tether.num_ctx_switches().voluntary > naps + 3)  # it has looked at the job
            print(file=process.stdin, flush=True)
            process.wait()
            until(lambda: not leader.is_running() or leader.status() == psutil.STATUS_ZOMBIE)
            assert not any(is_free() for _ in range(4))
        finally:
            last.kill()
        until(is_free)


def test_a_reservation_ends_when_everything_is_killed(machine):
    machine.add_gpus()
    with running(HOLD, "--gpus", "1") as process:
        process.stdout.readline()
        assert not is_free()
    until(is_free)


def test_a_gpuwhy_inside_the_job_may_use_the_job_s_gpus(machine):
    machine.add_gpus(2).hold(0, GIB)
    result = run(command(HOLD, "--gpus", "1"), "--gpus", "1", input="\n")
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_a_gpu_that_was_not_reserved_is_named_while_the_job_runs(machine):
    machine.add_gpus(3)
    with running(job("allocate(GIB); allocate(GIB, gpu=2); input()"), "--gpus", "1") as process:
        warning = process.stderr.readline()
        assert "launch.unreserved_gpu" in warning
        assert "is using GPU 2" in warning
        assert process.communicate("\n")[1] == ""


def test_without_a_usable_folder_it_warns_and_goes_by_nvml(machine):
    machine.add_gpus(2).hold(0, GIB)
    result = run(HOLD, "--gpus", "1", variables={"GPUWHY_LOCK_DIR": "/proc/none"}, input="\n")
    assert (result.stdout, "launch.no_reservation" in result.stderr) == ("1\n", True)


def test_strange_files_in_the_folder_do_no_harm(machine, tmp_path):
    machine.add_gpus()
    assert is_free()
    folder, precious = Path(os.environ["GPUWHY_LOCK_DIR"]), tmp_path / "precious"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o1777
    precious.write_text("kept")
    (folder / "link.claim").symlink_to(precious)
    os.mkfifo(folder / "fifo.claim")
    (folder / "folder.claim").mkdir()
    with contextlib.ExitStack() as stack:
        for name, text in {"empty": "", "deep": "[" * 9999, "list": "[1]\nheld", "odd": '{"share_bytes": {}}'}.items():
            (folder / f"{name}.claim").write_text(text)
            fcntl.flock(stack.enter_context(open(folder / f"{name}.claim")), fcntl.LOCK_EX)
        assert is_free()
    assert precious.read_text() == "kept"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as two users")
def test_two_users_see_and_cannot_remove_each_other_s_claims(monkeypatch):
    @contextlib.contextmanager
    def acting_as(uid):
        os.seteuid(uid)
        mask = os.umask(0o077)
        try:
            with contextlib.closing(Board()) as board:
                yield board
        finally:
            os.umask(mask)
            os.seteuid(0)

    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o1777)
        monkeypatch.setenv("GPUWHY_LOCK_DIR", f"{parent}/locks")
        with acting_as(60001):
            pass
        with acting_as(60002) as board:
            posting = board.post(Claim("theirs", "trying", ("GPU-1",), 1, None, 0, 1, None))
            posting.confirm()
        with acting_as(60003) as board:
            assert [(claim.uuids, claim.uid) for claim in board.read()] == [(("GPU-1",), 60002)]
            with pytest.raises(PermissionError):
                next(Path(parent, "locks").iterdir()).unlink()
            os.close(posting.file)
            assert board.read() == []


def test_a_child_that_keeps_the_reservation_is_named_at_the_end_and_in_later_refusals(machine):
    machine.add_gpus()
    with running(["sh", "-c", "for _ in 1 2; do sleep 600 >/dev/null 2>&1 & echo $!; done"], "--gpus", "1") as process:
        output, warning = process.communicate()
        first, second = output.split()
        assert (
            f"pid {first} (sleep" in warning and f"keep GPU 0 reserved (to end them: kill {first} {second})" in warning
        )
        for pid in (first, second):
            until(lambda: claims("held")[0].heirs[:1] == (int(pid),))  # noqa: B023
            refusal = run(HOLD, "--gpus", "1").stderr
            assert f"reserved by pid {pid} (sleep" in refusal and f"pid {process.pid} " not in refusal
            os.kill(int(pid), signal.SIGKILL)
        until(is_free)


def test_a_child_that_follows_the_job_at_once_is_not_warned_of(machine):
    machine.add_gpus()
    result = run(["sh", "-c", "sleep 0.1 >/dev/null 2>&1 &"], "--gpus", "1")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_waiter_is_told_when_only_a_leftover_is_in_its_way(machine):
    machine.add_gpus()
    with contextlib.ExitStack() as stack:
        holder = stack.enter_context(running(["sh", "-c", "sleep 600 & echo $!; read x"], "--gpus", "1"))
        child = int(holder.stdout.readline())
        waiter = queued(stack)
        assert f"pid {holder.pid} (gpuwhy" in waiter.stderr.readline()
        print(file=holder.stdin, flush=True)
        assert f"pid {child} (sleep" in waiter.stderr.readline() + waiter.stderr.readline()


def test_a_share_that_a_leftover_has_allocated_does_not_count_twice(machine):
    machine.add_gpus()
    with running(
        job("os.fork() or (allocate(30 * GIB), print(), input())"), "--gpus", "1", "--min-free", "50G"
    ) as left:
        left.stdout.readline(), left.wait()
        until(lambda: claims("held")[0].heirs)
        assert (is_free(30 * GIB), is_free(29 * GIB)) == (False, True)
