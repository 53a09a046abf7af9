"""The ways to split the jobs in two: on a node or not, with a version or another, and so on."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuwhy.jobs.chance import densest_spell
from gpuwhy.model.survey import FEWEST_FAILURES, About, Job

_MOST_THRESHOLDS = 100


class Group(NamedTuple):
    about: About
    value: tuple[str, ...]  # (node), (node, card), (package, version), (name, relation, value), (first, last start)
    jobs: set[int]
    among: set[int]  # all of which this is known
    counted: set[int]  # those of them that are evidence of their own
    kind: str | None = None  # the one sort of failure that it was chosen for
    tries: int = 1  # of how many groups it was the best


def by_machine(jobs: Sequence[Job], order: Sequence[int]) -> Iterator[Group]:
    def cards(job: Job) -> list[tuple[str, ...]]:
        node = job.labels.nodes[0] if len(job.labels.nodes) == 1 else ""
        return [(node, card) for card in job.labels.cards if node or card.startswith("GPU-")]

    yield from _groups("node", jobs, {place: [(node,) for node in jobs[place].labels.nodes] for place in order})
    yield from _groups("gpu", jobs, {place: cards(jobs[place]) for place in order})


def by_version(jobs: Sequence[Job], order: Sequence[int]) -> Iterator[Group]:
    packages: dict[str, dict[int, list[tuple[str, ...]]]] = defaultdict(dict)
    for place in order:
        for pair in jobs[place].labels.versions:
            packages[pair[0]][place] = [pair]
    for versions in packages.values():
        yield from _groups("version", jobs, versions)


def by_start(jobs: Sequence[Job], order: Sequence[int], failed: Mapping[str, set[int]]) -> Iterator[Group]:
    """For each sort of failure, the spell in which it was commonest."""
    starts = {place: start for place in order if (start := jobs[place].labels.started) is not None}
    counted = _counted(jobs, starts, lambda place: starts[place] // 3600)
    line = sorted(starts, key=starts.__getitem__)
    times, among = [starts[place] for place in line], set(starts)
    counted_line = [place for place in line if place in counted]
    position = {place: at for at, place in enumerate(counted_line)}
    for kind, own in failed.items():
        failures = sorted(map(position.__getitem__, own & counted))
        if len(failures) >= FEWEST_FAILURES and (spell := densest_spell(failures, len(counted))):
            first, last = (starts[counted_line[at]] for at in spell)
            inside = set(line[bisect_left(times, first) : bisect_right(times, last)])
            value = str(first), "" if last == times[-1] else str(last)
            yield Group("time", value, inside, among, counted, kind, len(failures) * (len(failures) + 1) // 2)


def spanning(spells: Sequence[Group]) -> Group:
    """The first of some spells that overlap, widened to hold them all."""
    firsts, lasts = zip(*(each.value for each in spells), strict=True)
    value = min(firsts, key=float), "" if "" in lasts else max(lasts, key=float)
    return spells[0]._replace(value=value, jobs=set[int]().union(*(each.jobs for each in spells)))


def by_setting(jobs: Sequence[Job]) -> Iterator[Group]:
    """Within each sweep, where every job is a trial of its own."""
    sweeps: dict[object, list[int]] = defaultdict(list)
    for place, job in enumerate(jobs):
        if job.labels.sweep and job.labels.settings:
            sweeps[job.labels.user, job.labels.sweep].append(place)
    for sweep in sweeps.values():
        if sum(jobs[place].report.failed for place in sweep) < FEWEST_FAILURES:
            continue
        named: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for place in sweep:
            for name, value in jobs[place].labels.settings:
                named[name][value].add(place)
        seen: set[frozenset[int]] = set()  # a setting may be printed twice, or follow from another
        for name, values in named.items():
            among = set[int]().union(*values.values())
            for relation, value, inside in _splits(values) if len(values) > 1 else ():
                if len(inside) >= FEWEST_FAILURES and frozenset(inside) not in seen:
                    seen.add(frozenset(inside))
                    yield Group("setting", (name, relation, value), inside, among, among)


def _splits(values: Mapping[str, set[int]]) -> Iterator[tuple[str, str, set[int]]]:
    yield from (("=", value, inside) for value, inside in values.items())
    if all(re.fullmatch(r"-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?", value) for value in values):
        rising = sorted(values, key=float)
        for cut in range(1, len(rising), -(-len(rising) // _MOST_THRESHOLDS)):
            yield ">=", rising[cut], set[int]().union(*map(values.__getitem__, rising[cut:]))
            yield "<=", rising[cut - 1], set[int]().union(*map(values.__getitem__, rising[:cut]))


def _groups(about: About, jobs: Sequence[Job], values: Mapping[int, list[tuple[str, ...]]]) -> Iterator[Group]:
    members: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for place, own in values.items():
        for value in own:
            members[value].add(place)
    if len(members) > 1:
        known = [place for place, own in values.items() if own]
        among, counted = set(known), _counted(jobs, known, lambda place: tuple(values[place]))
        large = ((value, inside) for value, inside in members.items() if len(inside) >= FEWEST_FAILURES)
        yield from (Group(about, value, inside, among, counted) for value, inside in large)


def _counted(jobs: Sequence[Job], places: Iterable[int], value_of: Callable[[int], Hashable]) -> set[int]:
    """One of each series of repeats. A bug that is submitted ten times fails ten times wherever it lands, so the same
    work counts again in one place only once it has passed in between, there or elsewhere."""
    failed: dict[object, bool] = {}
    changes, series = Counter[object](), {}
    for place in places:
        job = jobs[place]
        work = origin_of(job), job.labels.name
        changes[work] += failed.get(work) != job.report.failed
        failed[work] = job.report.failed
        series[witness_of(job), work, changes[work], job.cause, value_of(place)] = place
    return set(series.values())


def origin_of(job: Job) -> str:
    """Whose it is, as nearly as can be told."""
    return job.labels.user or job.labels.sweep or job.input


def witness_of(job: Job) -> Hashable:
    """Failures with different witnesses are not one person's mistake. A fault that the driver reported is nobody's;
    with no user or array known, another name or another error suggests other work."""
    if job.cause == "hardware.fault":
        return job.input, job.name
    return job.labels.user or job.labels.array or (origin_of(job), job.labels.name, job.error_kind)


def in_order(jobs: Sequence[Job]) -> list[int]:
    """As they were submitted."""

    def when(place: int) -> tuple[list[int], float]:
        labels = jobs[place].labels
        return [int(part) for part in re.findall(r"\d+", labels.id or "")], labels.started or 0

    return sorted(range(len(jobs)), key=when)
