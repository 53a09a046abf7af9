"""NCCL's timeout lines and flight recorders' dumps, for jobs larger than any that a test can start."""

import os
import pickle
import random

import pytest

import gpuwhy
from gpuwhy.diagnosis.node_list import expand
from gpuwhy.logs.flight_recorder import Refused, read_dump, unpickle
from gpuwhy.model.errors import InputError


def timeout(rank, sequence=98, operation="ALLREDUCE", elements=1024):
    """Every host's clock is off by up to a minute."""
    lead = f"[rank{rank}]:[E1118 23:28:{random.randrange(60):02}.292979342 ProcessGroupNCCL.cpp:683]"
    work = f"SeqNum={sequence}, OpType={operation}, NumelIn={elements}, NumelOut={elements}, Timeout(ms)=600000"
    return (
        f"{lead} [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL({work}) "
        "ran for 600017 milliseconds before timing out.\n"
    ) + told(rank, sequence, sequence - 1)


def told(rank, enqueued, completed):
    return (
        f"[rank{rank}]:[E1118 23:29:00.020597857 ProcessGroupNCCL.cpp:1858] [PG ID 0 PG GUID 0(default_pg) Rank "
        f"{rank}] "
        "Received a dump signal due to a collective timeout from rank 0 and we will try our best to dump the debug "
        f"info. Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}.\n"
    )


def interleaved(odd_lines, world_size=512):
    logs = [odd_lines.get(rank, timeout(rank)) for rank in range(world_size)]
    random.shuffle(logs)
    return gpuwhy.explain(text="".join(logs))


def verdict(report):
    finding = report.findings[0]
    return finding.cause, finding.confidence, finding.where.rank


@pytest.mark.parametrize(
    ("lines", "confidence", "said"),
    [
        (timeout(300, operation="BROADCAST"), "certain", "rank 300 was in BROADCAST number 98"),
        (timeout(300, elements=512), "certain", "of 512 elements"),
        (told(300, 97, 97), "certain", "outside any collective"),
        ("", "likely", "rank 300 never joined"),
    ],
    ids=["another call", "another size", "idle", "silent"],
)
def test_timeout_lines_name_the_odd_rank(lines, confidence, said):
    report = interleaved({300: lines})
    assert verdict(report) == ("dist.desync", confidence, 300) and said in report.findings[0].summary
    assert "511 ranks waited for it until the timeout" in report.background.notes


def test_no_rank_is_blamed_when_all_made_the_same_call():
    assert interleaved({}).findings[0].where.rank is None


def test_groups_that_count_their_own_calls_are_not_a_mismatch():
    report = interleaved({rank: timeout(rank, sequence=5000) for rank in range(4)}, world_size=8)
    assert verdict(report)[1] != "certain" and verdict(report)[2] is None


def test_an_idle_default_group_says_nothing_of_another_group():
    lines = {rank: timeout(rank, 5000).splitlines(keepends=True)[0] + told(rank, 3, 3) for rank in range(4)}
    assert verdict(interleaved(lines, world_size=4))[2] is None


def test_a_rank_that_died_outranks_the_timeouts_whatever_its_clock():
    traceback = ["Traceback (most recent call last):", '  File "t.py", line 9, in <module>', "KeyError: 'x'"]
    death = "".join(f"[rank7]: {line}\n" for line in traceback)
    assert verdict(interleaved({7: death}))[::2] == ("not_gpu", 7)


def entry(sequence, operation="all_reduce", group="0", size=1024, done=True, p2p=False):
    return {
        "process_group": (group, "default_pg"), "collective_seq_id": sequence, "is_p2p": p2p,
        "profiling_name": f"nccl:{operation}", "input_sizes": [[size]], "input_dtypes": ["Float"],
        "state": "completed" if done else "scheduled", "retired": done, "time_created_ns": 1798192111607344386,
        "frames": [{"name": "step", "filename": f"{operation}.py", "line": 12}],
    }  # fmt: skip


def dumps(folder, last_entries, groups=None):
    """Rank N's dump ends in `last_entries[N]`, after ten calls that all finished."""
    groups = {"0": range(len(last_entries)), **(groups or {})}
    config = {name: {"name": name, "ranks": str(list(ranks))} for name, ranks in groups.items()}
    for rank, last in enumerate(last_entries):
        if last is not None:
            dump = {"version": "2.10", "pg_config": config, "entries": [*map(entry, range(1, 11)), *last]}
            (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump, protocol=random.choice([2, 4, 5])))
    return gpuwhy.explain(folder)


WAITS = [entry(11, done=False)]


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ([], "rank 2 never called all_reduce number 11"),
        (None, "rank 2 left no dump"),
        ([entry(11, "broadcast", done=False)], "rank 2 called broadcast"),
        ([entry(11, size=7, done=False)], "on 7 Float elements"),
    ],
    ids=["behind", "no dump", "another call", "another size"],
)
def test_dumps_alone_name_the_odd_rank(tmp_path, odd, said):
    finding = dumps(tmp_path, [WAITS, WAITS, odd, WAITS]).findings[0]
    assert (finding.cause, finding.where.rank) == ("dist.desync", 2) and said in finding.summary


def test_the_first_mismatch_counts_though_it_finished(tmp_path):
    usual, odd = [entry(11), entry(12, done=False)], [entry(11, "broadcast"), entry(12, done=False)]
    where = dumps(tmp_path, [usual, odd, usual]).findings[0].where
    assert (where.rank, where.file, where.line) == (1, "broadcast.py", 12)


def test_a_rank_that_waits_in_another_group_is_a_victim(tmp_path):
    in_pair = [entry(1, group="1", done=False)]
    report = dumps(tmp_path, [WAITS, WAITS, in_pair, []], {"1": [2, 3]})
    assert report.findings[0].where.rank == 3


def test_a_rank_that_waits_for_a_message_is_a_victim(tmp_path):
    report = dumps(tmp_path, [WAITS, [entry(10, "recv 1<-3", done=False, p2p=True)], WAITS, []])
    assert report.findings[0].where.rank == 3


def test_all_in_one_call_points_at_the_transport(tmp_path):
    (tmp_path / "job.log").write_text("".join(map(timeout, range(4))))
    assert verdict(dumps(tmp_path, [WAITS] * 4)) == ("dist.network", "possible", None)


def test_a_gather_may_differ_in_size(tmp_path):
    report = dumps(tmp_path, [[entry(11, "all_to_all", size=size, done=False)] for size in (5, 5, 9)])
    assert report.findings[0].where.rank is None


def test_dumps_of_a_healthy_job_show_no_failure(tmp_path):
    assert not dumps(tmp_path, [[], [entry(11)], []]).failed


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_dump_that_would_run_code_is_refused(tmp_path, protocol):
    dump = tmp_path / "nccl_trace_rank_0"
    dump.write_bytes(pickle.dumps({"pg_config": {}, "entries": Payload(str(tmp_path / "ran"))}, protocol))
    with pytest.raises(InputError, match="more than plain data"):
        gpuwhy.explain(dump)
    assert not (tmp_path / "ran").exists()


def test_a_records_dump_of_nccl2_is_read_and_is_no_fault_by_itself():
    calls = [{**entry(number, done=number == 1), "profiling_name": "nccl2:all_reduce"} for number in (1, 2)]
    (history,) = read_dump("flight/nccl2_rank_3", lambda _: pickle.dumps({"entries": calls}))
    assert history.rank == 3
    assert [(call.group.backend, call.done) for call in history.calls] == [("nccl2", True), ("nccl2", False)]


def test_a_damaged_dump_costs_only_itself(tmp_path):
    dumps(tmp_path, [WAITS, WAITS, [], WAITS])
    path = tmp_path / "nccl_trace_rank_0"
    whole = path.read_bytes()
    generator = random.Random(1)
    for _ in range(200):
        damaged = bytearray(whole[: generator.choice([len(whole), generator.randrange(60, len(whole))])])
        damaged[generator.randrange(50, len(damaged))] = generator.randrange(256)
        path.write_bytes(damaged)
        assert gpuwhy.explain(tmp_path).failed


def test_the_unpickler_agrees_with_pickles_own_and_takes_no_memory_on_trust():
    data = {"a": [1, -2, 1 << 40, 0.5, None, True, "é" * 300, b"x", [], {}], 3: {"b": [[1]] * 300}}
    assert all(unpickle(pickle.dumps(data, protocol)) == data for protocol in (3, 4, 5))
    assert unpickle(b"\x80\x02]r\xff\xff\xff\xff.") == []
    with pytest.raises(Refused):
        unpickle(pickle.dumps({1, 2}))


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("gpu[08-10],login", ["gpu08", "gpu09", "gpu10", "login"]),
        ("r[1,3]n[1-2]", ["r1n1", "r1n2", "r3n1", "r3n2"]),
        ("n[1-999999999]", []),
        ("n[1-999][1-999]", []),
        ("n;reboot", []),
    ],
)
def test_slurms_node_lists(written, names):
    assert expand(written) == names
