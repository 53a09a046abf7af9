"""Flight recorders of jobs with many process groups: every rank at which the waits end, and no other."""

import os
import pickle
import time

import pytest
from support.simulated_hangs import explain_hang, explain_healthy, named

import gpuwhy

PAIRS = {"1": [0, 1], "2": [2, 3], "3": [0, 2], "4": [1, 3]}


def call(group, sequence, operation="all_reduce", state="scheduled", backend="nccl", **more):
    is_message = operation.startswith(("send", "recv", "coalesced"))
    return {
        "process_group": (group, "undefined"), "profiling_name": f"{backend}:{operation}", "is_p2p": is_message,
        "collective_seq_id": 0 if is_message else sequence, "p2p_seq_id": sequence if is_message else 0,
        "state": state, "retired": state == "completed", "time_created_ns": 10**18,
    } | more  # fmt: skip


def done(group, sequence, operation="all_reduce", **more):
    return call(group, sequence, operation, "completed", **more)


def timeout(rank, sequence):
    work = f"SeqNum={sequence}, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000"
    return (
        f"[rank{rank}]:[E1118 23:28:01.292979342 ProcessGroupNCCL.cpp:683] [Rank {rank}] Watchdog caught collective "
        f"operation timeout: WorkNCCL({work}) ran for 600017 milliseconds before timing out.\n"
    )


def write(folder, rank, entries, groups, name="trace", **more):
    config = {group: {"ranks": str(list(ranks))} for group, ranks in groups.items() if rank in ranks}
    (folder / f"{name}_{rank}").write_bytes(pickle.dumps({"pg_config": config, "entries": entries} | more))


def explain(folder, entries_by_rank, groups=PAIRS):
    for rank, entries in enumerate(entries_by_rank):
        if entries is not None:
            write(folder, rank, entries, {"0": range(len(entries_by_rank))} | groups if groups is not None else {})
    return gpuwhy.explain(folder)


def test_two_culprits_are_both_in_the_summary(tmp_path):
    report = explain(tmp_path, [[call("1", 5)], [], [call("2", 5)], []])
    assert named(report) == {1, 3} and report.findings[0].summary.startswith("ranks 1 and 3 never called")
    assert "2 ranks waited for them until the timeout" in report.background.notes


def test_a_peer_is_counted_within_its_group(tmp_path):
    waits = [[call("1", 5)], [call("4", 1, "recv 0<-1")], [call("3", 5)], []]
    report = explain(tmp_path, waits)
    assert named(report) == {3} and report.findings[0].confidence == "certain"


def test_the_halves_of_a_split_group_may_share_a_name(tmp_path):
    for rank, entries in enumerate([[done("s", 9)], [done("s", 9)], [call("s", 3)], [done("s", 2)]]):
        write(tmp_path, rank, entries, {"0": range(4), "s": [0, 1] if rank < 2 else [2, 3]})
    assert named(gpuwhy.explain(tmp_path)) == {3}


def test_a_rank_that_missed_the_end_of_calls_has_lost_its_gpu(tmp_path):
    stale, ahead = [call("0", number) for number in (7, 8, 9)], [done("0", 7), done("0", 8), call("0", 9)]
    finding = explain(tmp_path, [ahead, ahead, stale, ahead]).findings[0]
    assert (finding.where.rank, finding.confidence) == (2, "certain") and "CUDA error" in finding.fix[0].text


def test_a_root_finishes_its_broadcasts_alone(tmp_path):
    root = [done("1", 1, "broadcast"), done("1", 2, "broadcast"), call("1", 3)]
    held = [call("4", 1, "recv 0<-1"), call("1", 1, "broadcast"), call("1", 2, "broadcast"), call("1", 3)]
    assert named(explain(tmp_path, [root, held, [call("2", 1)], []])) == {3}


def test_a_dump_of_unfinished_calls_is_read_with_its_counts(tmp_path):
    """Rank 1 has finished all that it called in group 7, whose id is another on each rank."""

    def status(called, finished):
        return {"last_enqueued_collective": called, "last_completed_collective": finished}

    groups = {"0": range(2), "7": [0, 1]}
    stale = [call("7", 8, pg_id=1), call("7", 9, pg_id=1), call("0", 2, pg_id=0)]
    write(tmp_path, 0, stale, groups, pg_status={"0": status(2, 1), "1": status(9, 7)})
    write(tmp_path, 1, [call("0", 2, pg_id=0)], groups, pg_status={"0": status(2, 1), "3": status(9, 9)})
    assert named(gpuwhy.explain(tmp_path)) == {0}


def test_a_gpu_that_never_started_the_call(tmp_path):
    started = [call("0", 4, state="started")]
    assert named(explain(tmp_path, [started, [call("0", 4)], started, started])) == {1}


@pytest.mark.parametrize(("early", "culprits"), [(1, {1, 3}), (0, {3})], ids=["any rank", "the rank that logs"])
def test_a_culprit_behind_another(tmp_path, early, culprits):
    waits = [[call("0", number) for number in range(4, 6 if rank == early else 9)] for rank in range(3)]
    assert named(explain(tmp_path, [*waits, [done("0", 3)]])) == culprits


def test_a_stopped_rank_whose_own_receive_waits_for_its_victims(tmp_path):
    posted = call("3", 1, "recv 0<-1")
    waits = [[posted], [call("4", 1, "recv 0<-1"), call("1", 2)], *([call(g, 1, "recv 1<-0")] for g in "34")]
    assert named(explain(tmp_path, waits)) == {0}


def test_calls_in_opposite_orders(tmp_path):
    usual, swapped = [call("0", 4), call("5", 2)], [call("5", 2), call("0", 4)]
    assert named(explain(tmp_path, [usual, usual, swapped, usual], {"5": range(4)})) == {2}


def test_two_ranks_that_wait_for_each_other_are_shown_and_not_blamed(tmp_path):
    finding = explain(tmp_path, [[call("0", 1, "recv 0<-1")], [call("0", 1, "recv 1<-0")]], {}).findings[0]
    assert (finding.cause, finding.where.rank) == ("dist.desync", None)
    assert "rank 0 was in a recv from rank 1" in finding.summary and "rank 1 was in a recv from" in finding.summary


def test_a_call_that_lacks_nobody_points_at_its_link(tmp_path):
    finding = explain(tmp_path, [[call("3", 2)], [call("4", 2)], *[[call("2", 5)]] * 2]).findings[0]
    assert (finding.cause, finding.where.rank) == ("dist.network", None) and "ranks 2 and 3" in finding.summary


def test_a_rank_that_alone_makes_a_call(tmp_path):
    assert named(explain(tmp_path, [[], [call("0", 1)], [], []])) == {1}


def test_missing_and_empty_dumps(tmp_path):
    (tmp_path / "trace_1").touch()
    report = explain(tmp_path, [[call("1", 5)], None, [call("2", 5)], None])
    assert named(report) == {1, 3} and report.findings[0].confidence == "likely"


def test_one_dump_of_many_blames_nobody(tmp_path):
    assert named(explain(tmp_path, [[call("0", 5)], *[None] * 7], {})) == set()


def test_a_missing_dump_is_no_fault_if_its_rank_timed_out(tmp_path):
    (tmp_path / "job.log").write_text(timeout(1, 5))
    assert named(explain(tmp_path, [[call("0", 5)], None, [call("0", 5)], None])) == {3}


@pytest.mark.parametrize("number", [3, 9000])
def test_a_dump_left_by_an_earlier_launch(tmp_path, number):
    waits = [done("0", 500), call("0", 501)]
    assert named(explain(tmp_path, [waits, waits, [done("0", number), call("0", number + 1)], waits])) == {2}


@pytest.mark.parametrize("closing", [[done("3", 1, "coalesced")], []], ids=["whole", "unfinished calls alone"])
def test_the_parts_of_a_finished_batch_are_not_waits(tmp_path, closing):
    batch = [call("3", 1, "send 1->0"), call("3", 1, "recv 1<-0"), *closing]
    assert not explain(tmp_path, [[], [], batch, []]).failed
    assert named(explain(tmp_path, [[call("1", 1)], [call("4", 1)], batch, [call("2", 1)]])) == {2}


def test_an_unfinished_batch_is_a_wait(tmp_path):
    batch = [call("3", 1, "send 1->0"), call("3", 1, "recv 1<-0"), call("3", 1, "coalesced")]
    assert named(explain(tmp_path, [[], [call("1", 1)], batch, [call("2", 1)]])) == {0}


def test_a_wait_on_gloo_beside_nccl(tmp_path):
    write(tmp_path, 1, [call("4", 1, "barrier", backend="gloo")], PAIRS, "gloo")
    assert named(explain(tmp_path, [[call("1", 2)], [done("1", 1)], [call("3", 1)], []])) == {3}


def test_gloo_lists_no_members_and_retires_what_timed_out(tmp_path):
    def calls(group, last):
        return [call(group, number, backend="gloo", retired=True) for number in range(1, last + 1)]

    waits = [*calls("1", 3), *calls("3", 2), call("3", 3, backend="gloo")]
    report = explain(tmp_path, [waits, calls("1", 3), [*calls("3", 2), *calls("2", 3)], calls("2", 2)], None)
    assert 3 in named(report) and 2 not in named(report)


def test_old_gloo_is_unsure_of_a_rank_that_may_wait_for_a_message(tmp_path):
    first, second = call("1", 1, backend="gloo", retired=True), call("1", 2, backend="gloo")
    other = [call("0", 1, backend="gloo", retired=True)]
    report = explain(tmp_path, [[*other, first, second], [*other, first], None, other], None)
    assert report.findings[0].confidence != "certain"
    finding = explain(
        tmp_path, [[*other, first, second], [*other, first], other, [*other, call("0", 2, backend="gloo")]], None
    ).findings[0]
    assert finding.confidence == "possible" and "records no send or receive" in finding.summary


def test_the_recorders_outrank_a_timeout_in_another_group(tmp_path):
    (tmp_path / "job.log").write_text(timeout(0, 5) + timeout(1, 5) + timeout(2, 9))
    assert named(explain(tmp_path, [[call("0", 5)], [call("0", 5)], [call("2", 9)], None])) == {3}


def test_dumps_written_as_calls_were_being_made(tmp_path):
    now = {"time_created_ns": time.time_ns()}
    waits = [[call("0", 5, **now)], [done("0", 4, **now)]]
    for rank, entries in enumerate(waits):
        write(tmp_path, rank, entries, {"0": range(2)})
        os.utime(tmp_path / f"trace_{rank}", ns=(now["time_created_ns"],) * 2)
    assert not gpuwhy.explain(tmp_path).failed
    os.utime(tmp_path / "trace_0", (time.time() + 600,) * 2)
    assert named(gpuwhy.explain(tmp_path)) == {1}


def test_dumps_of_different_moments(tmp_path):
    report = explain(tmp_path, [[done("0", number), call("0", number + 1)] for number in (4, 6, 7, 9)])
    assert not report.failed and "the flight recorders" in [what for what, _ in report.unchecked]


@pytest.mark.parametrize("fault", ["host", "dead"])
@pytest.mark.parametrize("seed", range(8))
def test_a_simulated_rank_that_stops(tmp_path, fault, seed):
    planted, report = explain_hang(tmp_path, seed, fault, 1)
    assert named(report) == planted


@pytest.mark.parametrize("seed", range(8))
def test_simulated_gpu_errors_blame_no_other_rank(tmp_path, seed):
    planted, report = explain_hang(tmp_path, seed, "gpu_error", 2)
    assert report.failed and named(report) <= planted


@pytest.mark.parametrize("seed", range(4))
def test_a_simulated_job_that_finished(tmp_path, seed):
    assert not explain_healthy(tmp_path, seed, None).failed


@pytest.mark.parametrize("seed", range(4))
def test_a_simulated_endless_kernel_is_named_only_where_calls_are_timed(tmp_path, seed):
    planted, report = explain_hang(tmp_path, seed, "kernel", 1, shape=(1, 8, 1), timed=True)
    assert named(report) == planted and "TIMING" not in report.findings[0].summary
    _, report = explain_hang(tmp_path, seed, "kernel", 1, shape=(1, 8, 1), timed=False)
    assert not named(report) and "TORCH_NCCL_ENABLE_TIMING=1" in report.findings[0].summary


@pytest.mark.parametrize(("state", "culprits"), [("started", {1}), ("scheduled", set())])
def test_a_call_is_timed_if_its_like_in_another_group_is(tmp_path, state, culprits):
    sends = [call("3", 1, "send 0->1", state)], [call("4", 1, "send 0->1")]
    receives = [call("3", 1, "recv 1<-0", state)], [call("2", 1, state=state), call("4", 1, "recv 1<-0")]
    assert named(explain(tmp_path, [*sends, *receives])) == culprits


def test_a_missing_dump_beside_a_culprit_is_blamed_only_if_a_collective_lacks_nobody_else(tmp_path):
    groups = {"1": [0, 1, 2], "2": [3, 4, 5], "3": [1, 3]}
    report = explain(tmp_path, [[call("1", 5)], None, [], [call("3", 1, "recv 1<-0")], [], []], groups)
    assert named(report) == {2} and "rank 1 left no dump, and may only have been" in report.findings[0].summary
    assert named(explain(tmp_path, [[call("1", 5)], None, [call("1", 5)], *[[call("2", 1)]] * 2, []], groups)) == {1, 5}


@pytest.mark.parametrize(("later", "culprits"), [([call("2", 9)], {0, 2}), ([], {2})], ids=["got past", "died in it"])
def test_one_stale_call_counts_beside_a_failed_gpu_that_got_past_it(tmp_path, later, culprits):
    ahead = [done("2", 8), done("0", 7), *(done("2", 9) for _ in later), call("0", 8)]
    calls = [[call("0", 7)], [ahead[1], ahead[-1]], [call("2", 8), call("0", 7), *later], ahead]
    assert named(explain(tmp_path, calls)) == culprits
