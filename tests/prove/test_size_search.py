"""The search for the largest size that fits, against models of a job's memory."""

import itertools

import pytest

from gpuwhy.model.sizes import Peak
from gpuwhy.model.units import GIB
from gpuwhy.prove.fitting.pacing import Goal, Pace
from gpuwhy.prove.fitting.search import Run, Search

ROOM = 79 * GIB


def searched(search, peak_at, runs=4, early_peak_at=None):
    """A probe sees only `early_peak_at`. The allocator gives out at 96% of the room."""
    for left in range(runs, 0, -1):
        if (choice := search.next(left)) is None:
            break
        size = choice.size
        probe = Run(size, "measured", int((early_peak_at or peak_at)(size)))
        following = search.after(probe).next(left - 1)
        if choice.is_probe and probe.peak < ROOM * 0.96 and following and following.size > size:
            search = search.after(probe)
        else:
            fits = peak_at(size) < ROOM * 0.96
            search = search.after(Run(size, "confirmed", int(peak_at(size))) if fits else Run(size, "failed"))
    return search


def largest(peak_at, limit):
    return max((size for size in range(1, limit) if peak_at(size) < ROOM * 0.96), default=None)


def test_four_runs_find_a_batch_of_half_the_largest_or_more_whatever_the_model_and_the_excess():
    for weights, original, excess in itertools.product((0.1, 3, 10, 14), (8, 64, 500, 4096), (1.05, 1.5, 3, 7, 40)):
        weights *= GIB
        each = (ROOM - 3 * weights) * excess / original

        def peak_at(size, weights=weights, each=each):
            return max(5 * weights, 3 * weights + each * size)  # Adam's step, or the activations

        search = searched(Search(original, ROOM, int(3 * weights), int(5 * weights)), peak_at)
        most = largest(peak_at, original)
        found = search.best and search.best.size
        assert found == most or found >= most / 2, (weights / GIB, original, excess, most, search.runs)


def test_a_linear_job_takes_two_runs():
    search = searched(Search(64, ROOM, 3 * GIB), lambda size: (3 + 3.4 * size) * GIB)
    assert [run[:2] for run in search.runs] == [(8, "measured"), (20, "confirmed")]


def test_the_size_divides_the_effective_batch():
    assert searched(Search(64, ROOM, 3 * GIB, whole=192), lambda size: (3 + 2.4 * size) * GIB).best.size == 24


@pytest.mark.parametrize("linear, square", [(0, 30), (20, 10), (100, 0), (5, 200)])
def test_a_length_may_be_quadratic(linear, square):
    def peak_at(size):
        return (4 + linear * size / 4096 + square * (size / 4096) ** 2) * GIB

    best = searched(Search(16384, ROOM, 4 * GIB, power=2, unit=64), peak_at).best
    assert best.size % 64 == 0 and best.size >= 0.6 * largest(peak_at, 16384)


@pytest.mark.parametrize("is_late", [False, True])
def test_it_backs_off_from_a_long_sample_that_the_probe_did_not_meet(is_late):
    search = Search(64, ROOM, 3 * GIB, is_late=is_late)
    found = searched(search, lambda size: (3 + 4 * size) * GIB, early_peak_at=lambda size: (3 + size) * GIB)
    assert 8 <= found.best.size <= 18


def test_with_no_peaks_it_bisects():
    search = Search(256, ROOM).after(Run(32, "confirmed"))
    assert 64 <= search.next(3).size <= 128


def test_it_ends_when_one_sample_is_too_many():
    search = searched(Search(32, ROOM, 3 * GIB), lambda size: 100 * GIB * size)
    assert search.best is None and search.runs[-1].size == 1 and len(search.runs) == 2


def endings(pace, course):
    """`course` gives the peak, the work and the steps at each second."""
    for second in range(1, 400):
        peak, work, steps = course(second)
        if ending := pace.judge([Peak(1, 0, peak, work, steps)], 0, second):
            return ending, second
    return None


def test_a_run_is_not_past_the_failure_while_its_cache_grows():
    goal = Goal(work=50)
    assert endings(Pace(goal), lambda second: (100 * min(second, 40), 10 * second, 0)) == ("past", 80)


def test_a_run_is_judged_by_its_steps_however_slowly_it_starts():
    goal = Goal(steps=20)

    def course(second):
        steps = max(second - 90, 0)
        return 100 * bool(steps), 10 * steps, steps

    assert endings(Pace(goal), course) == ("past", 120)
    assert endings(Pace(goal, lambda peak: True), course) == ("measured", 92)


@pytest.mark.parametrize("goal", [Goal(steps=3), Goal(seconds=15)])
def test_a_run_that_hangs_has_not_passed(goal):
    assert endings(Pace(goal), lambda second: (100, 10 * min(second, 4), min(second, 4)))[0] == "silent"
