"""`run --stall` around small jobs. Several tasks are started here as a launcher would, with RANK and WORLD_SIZE."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support.launching import PATIENCE, command, records, run, until

import gpuwhy

KILL = ("--stall", "2s", "--on-stall", "kill")
# A collective, as far as a stack shows.
C10D = "import time\ndef all_reduce():\n    time.sleep(999)\ndef init_process_group():\n    time.sleep(999)\n"


@pytest.fixture
def script(tmp_path):
    def write(source):
        (tmp_path / "site-packages" / "distributed").mkdir(parents=True)
        (tmp_path / "site-packages" / "distributed" / "distributed_c10d.py").write_text(C10D)
        prelude = (
            f"import os, sys, time; sys.path.append({str(tmp_path / 'site-packages')!r}); "
            "from distributed.distributed_c10d import *; rank = int(os.environ.get('RANK', 0))"
        )
        (tmp_path / "job.py").write_text(prelude + textwrap.dedent(source))
        return [sys.executable, "-u", str(tmp_path / "job.py")]

    return write


@pytest.fixture
def start(tmp_path):
    """Starts one task. All write to one file, as under srun."""
    started = []

    def task(words, *options, rank=None, world_size=3, record=True):
        place = {"RANK": str(rank), "WORLD_SIZE": str(world_size), "SLURMD_NODENAME": f"n{rank}"}
        with open(tmp_path / "output", "ab") as output:
            process = subprocess.Popen(
                command(words, *options, *(("--record", str(tmp_path / "records")) if record else ())),
                env=os.environ | ({} if rank is None else place),
                stdout=output, stderr=output, start_new_session=True,
            )  # fmt: skip
        started.append(process)
        return process

    yield task
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def printed(tmp_path):
    """The output so far, once it holds `text`."""

    def wait_for(text=""):
        until(lambda: text in (tmp_path / "output").read_text())
        return (tmp_path / "output").read_text()

    return wait_for


def verdict(tmp_path):
    finding = gpuwhy.explain(tmp_path / "records").findings[0]
    return finding.cause, finding.where.rank, finding.where.host, finding.where.line


ODD_ONE = """
    if rank == 1:
        time.sleep(999)
    all_reduce()
"""


def test_the_odd_rank_is_named_once_and_the_job_is_left_running(script, start, printed, tmp_path):
    words = script(ODD_ONE)
    tasks = [start(words, "--stall", "2s", rank=rank) for rank in range(3)]
    output = printed("to see this again")
    assert output.count("error[dist.desync]") == 1 and "the job is left running" in output
    assert verdict(tmp_path) == ("dist.desync", 1, "n1", 3)
    report = gpuwhy.explain(tmp_path / "records")
    assert [row[0] for row in report.background.tables[0].rows] == ["rank 1", "ranks 0, 2"]
    assert "2 ranks waited for it" in report.background.notes
    assert all(task.poll() is None for task in tasks)

    for task in tasks:  # the verdict outlasts Ctrl-C
        os.killpg(task.pid, signal.SIGINT)
    for task in tasks:
        task.wait(PATIENCE)
    assert verdict(tmp_path) == ("dist.desync", 1, "n1", 3)


def test_kill_ends_every_task_after_one_report(script, start, printed, tmp_path):
    words = script(ODD_ONE)
    tasks = [start(words, *KILL, rank=rank) for rank in range(3)]
    assert [task.wait(PATIENCE) for task in tasks] == [-signal.SIGTERM] * 3
    assert printed().count("error[") == 1
    assert verdict(tmp_path) == ("dist.desync", 1, "n1", 3)


@pytest.mark.slow
def test_kill_reaches_a_child_that_ignores_sigterm(script, start, printed, tmp_path):
    words = script("""
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print("pid", os.getpid())
        time.sleep(999)
    """)
    start(["sh", "-c", '"$@"; true', "sh", *words], *KILL).wait(PATIENCE)
    assert not os.path.exists(f"/proc/{printed().split()[1]}/fd/1")
    assert verdict(tmp_path)[::3] == ("code.stuck", 5)


def test_an_error_raised_by_the_kill_is_not_the_cause(script, start, tmp_path):
    words = script("""
        import signal
        signal.signal(signal.SIGTERM, lambda *_: 1 / 0)
        print("started")
        time.sleep(999)
    """)
    assert start(words, *KILL).wait(PATIENCE) == 1
    assert verdict(tmp_path)[::3] == ("code.stuck", 5)


def test_an_error_from_before_the_stall_is_the_cause(script, start, tmp_path):
    words = script("""
        import threading
        if rank == 0:
            all_reduce()
        threading.Thread(target=time.sleep, args=(999,)).start()
        raise ValueError("this rank cannot exit")
    """)
    assert all(task.wait(PATIENCE) for task in [start(words, *KILL, rank=rank, world_size=2) for rank in range(2)])
    assert verdict(tmp_path) == ("not_gpu", 1, "n1", 6)


@pytest.mark.parametrize(
    "work",
    ["print('step'); time.sleep(0.1)", pytest.param("time.sleep(0.1)", marks=pytest.mark.slow)],
    ids=["prints", "moves"],
)
def test_a_silent_task_is_safe_while_another_works(script, start, printed, tmp_path, work):
    """Rank 0 waits on one line for three times the limit. Rank 1's work has a line for each step."""
    gate = repr(str(tmp_path / "gate"))
    os.mkfifo(tmp_path / "gate")
    lines = ["", f"if rank == 0: open({gate}).read(); sys.exit()", f"gate = open({gate}, 'w')", *[work] * 60]
    words = script("\n".join([*lines, "gate.close()", *[work] * 10]))
    tasks = [start(words, *KILL, rank=rank, world_size=2) for rank in range(2)]
    assert [task.wait(PATIENCE) for task in tasks] == [0, 0]
    assert "gpuwhy" not in printed()


@pytest.mark.parametrize(
    ("source", "sign"),
    [
        ("\nfor step in range(9999): time.sleep(0.1)", "a counter"),
        ("\ndef train():\n    for step in range(9999): time.sleep(0.1)\ntrain()", "a counter"),
        ("\nos.system('while :; do :; done')", "still computing"),
        ("\nfile = open('/dev/zero', 'rb', 0)\nwhile file.read(1 << 20): time.sleep(0.2)", "reading or writing"),
    ],
    ids=["global counter", "local counter", "child", "input"],
)
def test_silent_work_on_one_line_is_not_killed(script, start, printed, tmp_path, source, sign):
    task = start(script(source), *KILL)
    assert sign in printed("the job is left running")
    assert task.poll() is None and not gpuwhy.explain(tmp_path / "records").failed


def test_silence_alone_never_kills(start, printed, tmp_path):
    task = start(["sleep", "999"], *KILL)
    printed("the job is left running, since a stack cannot be read: it runs no Python")
    assert task.poll() is None and not gpuwhy.explain(tmp_path / "records").failed


def test_nothing_is_killed_while_a_task_cannot_be_seen(script, start, printed):
    task = start(script(ODD_ONE), *KILL, rank=0, world_size=2)
    printed("left running, since only 1 of its 2 tasks can be seen")
    assert task.poll() is None


def test_without_a_shared_folder_only_the_first_task_is_watched(script, start, printed):
    words = script(ODD_ONE)
    tasks = [start(words, *KILL, rank=rank, world_size=2, record=False) for rank in range(2)]
    assert printed("left running").count("warning[launch.stall_alone]") == 1
    assert all(task.poll() is None for task in tasks)


def test_a_job_that_moves_again_is_cleared(script, start, printed, tmp_path):
    words = script(f"""
        open({str(tmp_path / "gate")!r}).read()
        while True:
            print("working")
            time.sleep(0.1)
    """)
    os.mkfifo(tmp_path / "gate")
    start(words, "--stall", "2s")
    printed("to see this again")
    (tmp_path / "gate").write_text("")
    printed("the job is moving again")
    assert not gpuwhy.explain(tmp_path / "records").failed


def test_a_rank_that_ended_early_is_the_one_waited_for(script, start, tmp_path):
    words = script("\nif rank != 2: all_reduce()")
    tasks = [start(words, *KILL, rank=rank) for rank in range(3)]
    assert [task.wait(PATIENCE) for task in tasks] == [-signal.SIGTERM, -signal.SIGTERM, 0]
    assert verdict(tmp_path)[:3] == ("dist.desync", 2, "n2")


@pytest.mark.slow
def test_a_node_that_vanishes_is_to_be_excluded(script, start, printed, tmp_path):
    words = script("\nprint('up', rank); all_reduce()")
    lost = start(words, "--stall", "1h", rank=2)
    printed("up")
    until(lambda: records(tmp_path / "records"))
    os.killpg(lost.pid, signal.SIGKILL)
    tasks = [start(words, *KILL, rank=rank) for rank in range(2)]
    assert all(task.wait(PATIENCE) for task in tasks)
    assert verdict(tmp_path)[:3] == ("host.killed", 2, "n2")
    assert gpuwhy.explain(tmp_path / "records").findings[0].action == "exclude_node"


def test_ranks_that_never_meet(script, start, tmp_path):
    words = script("\ninit_process_group()")
    assert all(task.wait(PATIENCE) for task in [start(words, *KILL, rank=rank, world_size=2) for rank in range(2)])
    assert verdict(tmp_path)[0] == "dist.rendezvous"


def test_the_users_settings_and_sitecustomize_are_kept(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    shown = "[sys.customized, sitecustomize.__file__, sys.path, dict(os.environ)]"
    source = f"import json, os, sys, sitecustomize; print(json.dumps({shown}))"
    given = {"PYTHONPATH": str(tmp_path), "TORCH_NCCL_TRACE_BUFFER_SIZE": "7"}
    customized, module, path, variables = json.loads(run([sys.executable, "-c", source], *KILL, variables=given).stdout)
    assert customized and module == str(tmp_path / "sitecustomize.py")
    assert path[1] == str(tmp_path) and not any(folder.endswith("startup") for folder in path)
    assert "TORCH_FR_BUFFER_SIZE" not in variables and variables["TORCH_NCCL_DUMP_ON_TIMEOUT"] == "1"


@pytest.mark.parametrize(("version", "size"), [("2.4.1+cu121", "2000"), ("2.11.0", "None")])
def test_an_old_torch_gets_the_flight_recorders_old_names(tmp_path, version, size):
    (tmp_path / f"torch-{version}.dist-info").mkdir()
    words = [sys.executable, "-c", "import os; print(os.environ.get('TORCH_NCCL_TRACE_BUFFER_SIZE'))"]
    assert run(words, *KILL, variables={"PYTHONPATH": str(tmp_path)}).stdout.strip() == size


# What the hook uses of torch. As pybind does, each dump gives its signature as its docstring.
RECORDERS = """
import pickle, types
def dumped(backend):
    call = dict(record_id=0, profiling_name=backend + ":all_reduce", pg_id=0, collective_seq_id=1, state="scheduled")
    return pickle.dumps(dict(pg_config={}, entries=[call] if backend == USED else []))
def new(collectives, stacks, active, backend="gloo"):
    "_dump_fr_trace(includeCollectives, includeStackTraces, onlyActive, backend: str = 'gloo') -> bytes"
    return dumped(backend)
def old(collectives, stacks, active):
    "_dump_fr_trace(includeCollectives, includeStackTraces, onlyActive) -> bytes"
    return dumped("gloo")
Holder = types.SimpleNamespace
c10d = Holder(_dump_nccl_trace=lambda *_: dumped("nccl"), _dump_fr_trace=new if USED == "nccl2" else old)
sys.modules["torch._C"] = Holder(_distributed_c10d=c10d)
sys.modules["torch.distributed"] = Holder(GroupMember=Holder(WORLD=Holder(rank=lambda: 0, size=lambda: 1)))
all_reduce()
"""


@pytest.mark.parametrize("backend", ["nccl2", "nccl"])
def test_the_flight_recorder_of_a_new_torch_and_of_an_old_one(script, backend):
    run(script(f"\nUSED = {backend!r}{RECORDERS}"), *KILL)
    assert [path.name for path in records()[-1].glob("flight/*")] == [f"{backend}_rank_0"]


@pytest.mark.parametrize("options", [("--on-stall", "kill"), ("--stall", "0"), ("--stall", "soon")])
def test_bad_usage(options):
    done = run(["true"], *options)
    assert done.returncode == 125 and len(done.stderr.splitlines()) == 1


def test_the_live_report_does_not_wonder_whether_the_job_is_running(script):
    result = run(script("\nall_reduce()"), *KILL)
    assert "error[" in result.stderr and "how the job ended" not in result.stderr


def test_a_record_read_from_outside_does_wonder(script, start, tmp_path):
    start(script("\nprint('up'); all_reduce()"))
    until(lambda: b"up" in (tmp_path / "output").read_bytes() and records(tmp_path / "records"))
    assert "how the job ended" in [what for what, _ in gpuwhy.explain(records(tmp_path / "records")[0]).unchecked]
