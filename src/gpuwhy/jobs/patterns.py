"""Finds what failures have in common, and keeps only what chance would hardly give. docs/jobs.md has the rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuwhy.jobs import chance
from gpuwhy.jobs.comparisons import (
    Group,
    by_machine,
    by_setting,
    by_start,
    by_version,
    in_order,
    origin_of,
    spanning,
    witness_of,
)
from gpuwhy.jobs.judging import CANCELLED, PREEMPTED
from gpuwhy.model.survey import FEWEST_FAILURES, About, Job

GPU_FAULT, ANY_FAILURE = "a GPU fault", "any failure"  # beside these, a cause and an error are sorts of failure
_LEAST_RATIO = 3
_MOST_PATTERNS = 12
# How often a question may be answered by chance, however many nodes, versions or spells are tried for it.
_RISK: dict[About, float] = {"node": 0.01, "gpu": 0.005, "version": 0.005, "time": 0.001, "setting": 0.05}
_TIME_LIMIT = "host.time_limit"
_BEYOND_DOUBT = 1e-6


class Split(NamedTuple):
    failed: int
    jobs: int
    failed_elsewhere: int
    elsewhere: int

    @property
    def ratio(self) -> float:
        """Of the rate of failure here to that elsewhere."""
        return self.failed * self.elsewhere / max(self.jobs * self.failed_elsewhere, 1e-9)

    @property
    def chance(self) -> float:
        return chance.of_at_least(
            self.failed, self.jobs, self.failed + self.failed_elsewhere, self.jobs + self.elsewhere
        )


class Bunch(NamedTuple):
    group: Group
    kind: str
    failed: set[int]
    split: Split  # of all jobs, repeats included
    chance: float  # allowing for all that was tried
    fit: float  # the least is the best account of these failures
    is_firm: bool  # the failures are of unrelated jobs, or of one array that passes everywhere else


def bunches(jobs: Sequence[Job]) -> list[Bunch]:
    """The strongest first. A failure is put down to one thing only, so a bad node's neighbours are not blamed too."""
    kinds = {place: _kinds_of(job) for place, job in enumerate(jobs) if job.report.failed}
    failed: dict[str, set[int]] = defaultdict(set)
    for place, own in kinds.items():
        for kind in own:
            failed[kind].add(place)
    failed = {kind: own for kind, own in failed.items() if len(own) >= FEWEST_FAILURES}
    if not failed:
        return []
    order = in_order(jobs)
    groups = [*by_setting(jobs), *by_machine(jobs, order), *by_version(jobs, order), *by_start(jobs, order, failed)]
    tries = _tries(groups, failed)
    suspects = [(group, kind) for group in groups for kind in _suspected(group, kinds, failed)]
    found: list[Bunch] = []
    explained: set[int] = set()
    while suspects and len(found) < _MOST_PATTERNS:
        tested = (_bunch(jobs, group, kind, failed[kind], explained, tries) for group, kind in suspects)
        standing = [bunch for bunch in tested if bunch]
        if not standing:
            break
        best = min(standing, key=_precedence)
        found.append(best)
        explained |= best.failed
    for spell in (group for group in groups if group.about == "time" and group.kind == ANY_FAILURE):
        parts = [each for each in found if each.group.about == "time" and _is_mostly_in(each.failed, spell.jobs)]
        others = [each for each in found if each not in parts]
        explained = set[int]().union(*(each.failed for each in others))
        # One outage takes jobs in several ways, each of which has a spell of its own.
        outage = spanning([spell, *(each.group for each in parts)])
        if parts[1:] and (whole := _bunch(jobs, outage, ANY_FAILURE, failed[ANY_FAILURE], explained, tries)):
            others.insert(found.index(parts[0]), whole)
            return others
    return found


def _is_mostly_in(some: set[int], others: set[int]) -> bool:
    return 2 * len(some & others) > len(some)


def _precedence(bunch: Bunch) -> tuple[bool, float, bool]:
    """One sort of failure says more than any failure, but an outage takes jobs in many ways at once."""
    return bunch.kind == ANY_FAILURE and bunch.group.about != "time", bunch.fit, bunch.kind != GPU_FAULT


def _kinds_of(job: Job) -> list[str]:
    """A queue's limits and a user's cancelling go with the node and the hour, and are not their doing."""
    if job.cause == _TIME_LIMIT or job.error_kind in (CANCELLED, PREEMPTED):
        return [_TIME_LIMIT] if job.cause == _TIME_LIMIT else []
    own = job.cause if job.cause not in (None, "not_gpu") else f'"{job.error_kind}"'
    return [own or "", ANY_FAILURE, *([GPU_FAULT] if job.machine_cause else [])]


def _question(group: Group, kind: str) -> tuple[About, str]:
    return group.about, kind if kind in (GPU_FAULT, ANY_FAILURE) and group.about != "setting" else ""


def _tries(groups: list[Group], failed: Mapping[str, set[int]]) -> Counter[tuple[About, str]]:
    """For each question, the tests that had a chance of passing."""
    tries = Counter[tuple[About, str]]()
    totals: dict[int, dict[str, int]] = {}
    for group in groups:
        if id(group.counted) not in totals:
            counts = {kind: len(own & group.counted) for kind, own in failed.items()}
            totals[id(group.counted)] = {kind: count for kind, count in counts.items() if count >= FEWEST_FAILURES}
        size, own = len(group.jobs & group.counted), totals[id(group.counted)]
        for kind in [group.kind] if group.kind else own if size >= FEWEST_FAILURES else ():
            is_twin = kind == ANY_FAILURE and group.about == "setting" and [*own.values()].count(own[kind]) > 1
            best = chance.of_at_least(min(size, own[kind]), size, own[kind], len(group.counted))
            tries[_question(group, kind)] += group.tries * (best < _RISK[group.about] and not is_twin)
    return tries


def _suspected(group: Group, kinds: Mapping[int, list[str]], failed: Mapping[str, set[int]]) -> Iterator[str]:
    """A quick sieve, with room for what another pattern may yet explain."""
    here = Counter(kind for place in group.jobs for kind in kinds.get(place, ()))
    for kind, count in here.items():
        if count >= FEWEST_FAILURES and group.kind in (None, kind):
            if kind == _TIME_LIMIT and group.about != "setting":
                continue
            split = _split(group.jobs, group.among, failed[kind])
            if split.ratio > _LEAST_RATIO / 2 and split.chance < _RISK[group.about]:
                yield kind


def _split(inside: set[int], among: set[int], failed: set[int]) -> Split:
    here = len(inside & failed)
    return Split(here, len(inside), len(among & failed) - here, len(among) - len(inside))


def _bunch(
    jobs: Sequence[Job],
    group: Group,
    kind: str,
    failed: set[int],
    explained: set[int],
    tries: Counter[tuple[About, str]],
) -> Bunch | None:
    counted, own = group.counted - explained, (group.jobs & failed) - explained
    split = _split(group.jobs & counted, counted, failed)
    repeats = split.failed - len({witness_of(jobs[place]) for place in own & counted})
    unrelated = split._replace(failed=split.failed - repeats, jobs=split.jobs - repeats)
    tried = max(tries[_question(group, kind)], 1)

    def stands_out(split: Split) -> bool:
        is_large = split.failed >= FEWEST_FAILURES and split.ratio >= _LEAST_RATIO
        return is_large and split.chance * tried <= _RISK[group.about]

    are_unrelated = group.about != "setting" and stands_out(unrelated)
    shown = _split(group.jobs - explained, group.among - explained, failed)
    if not are_unrelated and group.about == "version":
        split = shown  # after an upgrade, every run fails in a row
    if not are_unrelated and not (stands_out(split) and _needs_no_others(jobs, group, kind, own)):
        return None
    odds = (unrelated if are_unrelated else split).chance * tried
    arrays = {jobs[place].labels.array for place in own}
    is_firm = are_unrelated or (len(arrays) == 1 and None not in arrays and odds < _BEYOND_DOUBT)
    return Bunch(group, kind, own, shown, odds, split.chance * group.tries, is_firm)


def _needs_no_others(jobs: Sequence[Job], group: Group, kind: str, failed: set[int]) -> bool:
    """Outside a sweep, a few people's failures count only if they are of a sort that the machine or the install
    gives, the same work passed elsewhere, and fewer jobs of other people's ran here than failed."""
    if group.about == "setting":
        return True
    breaks_every_run = group.about == "version" and kind != ANY_FAILURE and len(failed) >= 0.8 * len(group.jobs)
    if group.about == "time" or not (breaks_every_run or kind.startswith((GPU_FAULT, "stack.", "device.hidden"))):
        return False
    works = {(origin_of(jobs[place]), jobs[place].labels.name) for place in failed}
    theirs = {place for place in group.among if (origin_of(jobs[place]), jobs[place].labels.name) in works}
    passed_elsewhere = sum(not jobs[place].report.failed for place in theirs - group.jobs)
    return passed_elsewhere >= FEWEST_FAILURES and len(group.jobs - theirs) < len(failed)
