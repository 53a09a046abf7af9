"""From folders to the survey: every job is judged alone, then beside the others."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuwhy.jobs.advice import other_cause, pattern_of, with_pattern
from gpuwhy.jobs.completing import completed
from gpuwhy.jobs.judging import Judged, judge
from gpuwhy.jobs.losses import losses
from gpuwhy.jobs.pairing import Found, jobs_in
from gpuwhy.jobs.patterns import bunches
from gpuwhy.jobs.walk import Tree
from gpuwhy.logs.inputs import ShowProgress
from gpuwhy.logs.parallel import map_batches
from gpuwhy.model.errors import InputError
from gpuwhy.model.findings import Step, Where
from gpuwhy.model.survey import FEWEST_FAILURES, Job, Pattern, Survey

_COLUMNS = "JobID,JobIDRaw,JobName,User,State,ExitCode,Start,Elapsed,NodeList,AllocTRES"
_SACCT = f"sacct -XP -S now-30days -o {_COLUMNS} > sacct.txt"
_FEW_JOBS = 10
_JOBS_PER_FIRST = 200  # one in so many is judged before the workers are forked


def survey_of(tree: Tree, progress: ShowProgress | None = None, *, with_rivals: bool = True) -> Survey:
    """Without `with_rivals`, each report has only its first finding."""
    found = jobs_in(tree)
    if not found:
        why = "; ".join([*tree.notes[:1], *(f"cannot read {path}" for path in tree.unreadable[:1])])
        looked_for = "looked for logs (.out, .err, .log, NAME.o123), run folders and sacct's output"
        raise InputError(f"no job under {', '.join(tree.tops[:3])}: {why or looked_for}")
    judged = _all_judged(found, progress, with_rivals)
    jobs = [_on_its_node(job) for job in completed(found, judged)]
    pairs = [(bunch, pattern_of(bunch, jobs)) for bunch in bunches(jobs)]
    causes = [
        (place, cause)
        for bunch, pattern in pairs
        for place in pattern.jobs
        if (cause := other_cause(bunch, pattern, jobs[place]))
    ]
    doubted = [found[place]._replace(shown_by_others=(cause,)) for place, cause in causes]
    alone = list(jobs)
    for (place, _), again in zip(causes, _all_judged(doubted, None, with_rivals), strict=True):
        jobs[place] = _on_its_node(jobs[place]._replace(report=again.job.report))
    patterns = [_with_changes(pattern, alone, jobs) for _, pattern in pairs]
    for pattern in patterns:
        for place in pattern.jobs:
            jobs[place] = jobs[place]._replace(report=with_pattern(jobs[place], pattern))
    notes = [*_unread(tree, judged), *tree.notes, *_unplaced(jobs, patterns)]
    return Survey(jobs, patterns, losses(jobs), notes, _for_accounting(jobs))


def _all_judged(found: Sequence[Found], progress: ShowProgress | None, with_rivals: bool) -> list[Judged]:
    def judge_at(places: Sequence[int]) -> Iterator[Judged]:
        return judge(map(found.__getitem__, places), with_rivals=with_rivals)

    # Like goes with like, for the CPU's caches. Failures take longest, so no worker is left alone with them at the end.
    order = sorted(range(len(found)), key=lambda place: not found[place].has_failed)
    judged = map_batches(judge_at, order, progress, before_forking=len(found) // _JOBS_PER_FIRST)
    by_place = dict(zip(order, judged, strict=True))
    return [by_place[place] for place in range(len(found))]


def _with_changes(pattern: Pattern, alone: list[Job], jobs: list[Job]) -> Pattern:
    changed = Counter(jobs[place].cause for place in pattern.jobs if jobs[place].cause != alone[place].cause)
    told = "".join(f"; it changes {count:,} of their verdicts to {cause}" for cause, count in changed.most_common(1))
    return pattern._replace(basis=pattern.basis + told)


def _on_its_node(job: Job) -> Job:
    """With the node in each finding, where it had one alone."""
    if len(job.labels.nodes) != 1 or not job.report.findings:
        return job
    node = Where(host=job.labels.nodes[0])
    findings = tuple(each._replace(where=node.updated(each.where)) for each in job.report.findings)
    return job._replace(report=job.report._replace(findings=findings))


def _unread(tree: Tree, judged: list[Judged]) -> Iterator[str]:
    problems = [
        *(f"{path}: it cannot be opened" for path in tree.unreadable),
        *(it for job in judged for it in job.unread),
    ]
    if problems:
        yield f"not read: {problems[0]}" + (f"; nor {len(problems) - 1:,} more" if problems[1:] else "")


def _unplaced(jobs: list[Job], patterns: list[Pattern]) -> Iterator[str]:
    """A failure often names its node where a success does not, and then there is nothing to compare it with."""
    if _are_placed(jobs):
        return
    faults = [job.labels.nodes for job in jobs if job.machine_cause and job.labels.nodes]
    for node, count in Counter(node for nodes in faults for node in nodes).most_common(1):
        if count >= max(FEWEST_FAILURES, 0.6 * len(faults)) and not any(pattern.node for pattern in patterns):
            yield f"{node} had {count:,} of the {len(faults):,} GPU faults that name a node; but it may run most jobs"
    yield f"the node is known for {sum(bool(job.labels.nodes) for job in jobs):,} of {len(jobs):,} jobs"


def _for_accounting(jobs: list[Job]) -> Step | None:
    if _are_placed(jobs) or not any(job.labels.scheduler == "slurm" for job in jobs):
        return None
    return Step(
        "save Slurm's accounting in one of the folders, for each job's node, ending and hours (-a: everyone's)", _SACCT
    )


def _are_placed(jobs: list[Job]) -> bool:
    return len(jobs) < _FEW_JOBS or sum(bool(job.labels.nodes) for job in jobs) > len(jobs) / 2
