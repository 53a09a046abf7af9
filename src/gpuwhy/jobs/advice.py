"""What a bunch of failures means: in words, as a step to take, and for the verdict on each of its jobs."""

import time
from collections import Counter
from collections.abc import Sequence

from gpuwhy.jobs.judging import MACHINE_CAUSES
from gpuwhy.jobs.patterns import ANY_FAILURE, GPU_FAULT, Bunch
from gpuwhy.model.facts import Assessment
from gpuwhy.model.findings import Evidence, Report, Step, Where
from gpuwhy.model.survey import FEWEST_FAILURES, Job, Pattern

SOURCE = "the other jobs"
_RATIO_TO_BLAME = 5  # then four in five of the failures there would not have happened elsewhere
_CLOSE = {
    "slurm": "scontrol update NodeName={node} State=DRAIN Reason=gpuwhy",
    "pbs": "pbsnodes -o {node}",
    "lsf": "badmin hclose {node}",
    "htcondor": "condor_drain {node}",
}
_AVOID = {"slurm": "sbatch --exclude={node}", "lsf": 'bsub -R "select[hname!={node}]"'}
_DRAIN = "drain {node}, and "
# By the start of the sort of failure, or of all its jobs' causes. The first that fits holds.
_ON_A_NODE = (
    (("memory.taken", "device.exclusive"), _DRAIN + "look for a process that an earlier job left on its GPUs"),
    (("host.disk", "host.shm", "stack.cache"), _DRAIN + "check its local disks, /dev/shm and mounts"),
    (("dist.",), _DRAIN + "test its network and the links between its GPUs"),
    (("stack.driver", "device.hidden"), _DRAIN + "compare its driver with the other nodes'"),
    ((GPU_FAULT, "hardware.", "code.illegal"), _DRAIN + "test its GPUs: look for Xid lines in its kernel log"),
    (
        ("memory.", "host.memory", "stack.arch", "device.unsupported"),
        "keep such jobs off {node}: its GPUs or its memory may differ from the other nodes'",
    ),
    (("host.killed", ANY_FAILURE), "read {node}'s system log, and drain it if that shows trouble"),
    (("",), "compare {node}'s mounts, modules and drivers with the other nodes'"),
)


def pattern_of(bunch: Bunch, jobs: Sequence[Job]) -> Pattern:
    about, value, split = bunch.group.about, bunch.group.value, bunch.split
    subject, here, others = _named(bunch)
    sort = {GPU_FAULT: "had a GPU fault", ANY_FAILURE: "failed"}.get(bunch.kind, f"failed with {bunch.kind}")
    summary = f"{split.failed:,} of {split.jobs:,} jobs {here} {sort}, against {split.failed_elsewhere:,} of "
    node = (value[0] or None) if about in ("node", "gpu") else None
    failed = [jobs[place] for place in sorted(bunch.failed)]
    basis = _basis(bunch, failed) + (_one_card(failed) if about == "node" else "")
    step = _step(bunch, subject, node, failed)
    return Pattern(
        about, subject, f"{summary}{split.elsewhere:,} {others}", basis, step, node, tuple(sorted(bunch.failed))
    )


def _named(bunch: Bunch) -> tuple[str, str, str]:
    """The subject, and the words for the jobs that have it and for the rest."""
    about, value = bunch.group.about, bunch.group.value
    if about == "time":
        first, last = (part and time.strftime("%Y-%m-%d %H:%M", time.localtime(float(part))) for part in value)
        return (
            first,
            f"that started between {first} and {last}" if last else f"that started since {first}",
            "at other times",
        )
    if about == "version":
        return " ".join(value), f"with {' '.join(value)}", "with other versions"
    if about == "setting":
        name, relation, limit = value
        setting = name + relation + (f"{float(limit):.4g}" if relation != "=" and len(limit) > 8 else limit)
        return setting, f"with {setting}", "others in their sweep"
    card = "" if about == "node" else value[1] if value[1].startswith("GPU-") else f"GPU {value[1]}"
    subject = " of ".join(filter(None, (card, value[0])))
    return subject, f"on {subject}", "elsewhere"


def _basis(bunch: Bunch, failed: list[Job]) -> str:
    users = len({job.labels.user for job in failed} - {None})
    whose = f"{users:,} users' jobs; " if users > 1 else "one user's jobs; " if users else ""
    odds = 10 ** min(len(str(int(1 / max(bunch.chance, 1e-9)))) - 1, 6)
    return f"{whose}chance gives this less than 1 time in {odds:,}"


def _one_card(failed: list[Job]) -> str:
    cards = Counter(job.labels.cards for job in failed if len(job.labels.cards) == 1)
    if len(cards) != 1 or cards.total() < max(FEWEST_FAILURES, len(failed) / 2):
        return ""
    [(card,)] = cards
    return f"; {cards.total():,} ran on {card if card.startswith('GPU-') else f'its GPU {card}'}"


def _step(bunch: Bunch, subject: str, node: str | None, failed: list[Job]) -> Step:
    about = bunch.group.about
    if about == "setting":
        first = failed[0].report.findings
        cure = f"; or {first[0].fix[0].text}" if first and first[0].fix and bunch.kind == first[0].cause else ""
        return Step(f"leave {subject} out of the sweep{cure}")
    if about == "version":
        passed = bunch.group.among - bunch.group.jobs
        if not bunch.is_firm:
            return Step(f"rerun one of these jobs without {subject}: their code may have changed along with it")
        return Step(f"move these jobs off {subject}: {len(passed):,} jobs on other versions fared better")
    if about == "time" and bunch.group.value[1]:
        return Step(f"submit these jobs again, and look for an outage or a change from {subject}")
    if about == "time":
        return Step(f"find what changed just before {subject}, such as a driver, a module or a mount: jobs still fail")
    if node is None:
        return Step(f"take {subject} out of use, and test it")
    if not bunch.is_firm:
        return Step(
            f"test {node}'s GPUs, and keep jobs off it meanwhile: the same work passes elsewhere", _check(failed, node)
        )
    causes = [job.cause or "" for job in failed]
    text = next(
        text.format(node=node)
        for sorts, text in _ON_A_NODE
        if bunch.kind.startswith(sorts) or all(cause.startswith(sorts) for cause in causes)
    )
    text = text.replace("its GPUs", f"its {subject.removesuffix(f' of {node}')}") if about == "gpu" else text
    close = _CLOSE.get(_scheduler(failed)) if text.startswith("drain") else None
    return Step(text, close and close.format(node=node))


def _scheduler(failed: Sequence[Job]) -> str:
    return next((job.labels.scheduler for job in failed if job.labels.scheduler), "")


def _check(failed: Sequence[Job], node: str) -> str | None:
    return f"srun --nodelist={node} --gres=gpu:1 gpuwhy check" if _scheduler(failed) == "slurm" else None


def other_cause(bunch: Bunch, pattern: Pattern, job: Job) -> Assessment | None:
    """For a job whose own log leaves room for the cause that the other jobs point to."""
    cause = {"node": job.machine_cause, "gpu": job.machine_cause, "version": "stack.known_bug"}.get(pattern.about)
    if cause is None or job.machine_cause is None:
        return None
    first = job.report.findings[0]
    is_of_the_install = first.cause.startswith("stack.")
    if first.confidence == "certain" or (is_of_the_install and pattern.about == "version"):
        return None
    if first.confidence == "likely" and (is_of_the_install or first.cause in MACHINE_CAUSES):
        return None
    if bunch.kind.startswith(("memory.", "host.")):
        return None
    is_strong = bunch.is_firm and bunch.split.ratio >= _RATIO_TO_BLAME
    test = Step("rerun it unchanged " + ("on another node" if pattern.about != "version" else "with another version"))
    seen = (Evidence(SOURCE, None, pattern.summary),)
    return Assessment(cause, "supported" if is_strong else "hinted", pattern.summary, seen, next_test=test)


def with_pattern(job: Job, pattern: Pattern) -> Report:
    """The job's first finding says what it shares with other failures, and what its owner can do about that."""
    report, seen = job.report, Evidence(SOURCE, None, pattern.summary)
    if not report.findings:
        return report
    first = report.findings[0]
    first = first._replace(evidence=tuple(dict.fromkeys((*first.evidence, seen))))
    if pattern.node:
        avoid = _AVOID.get(job.labels.scheduler or "")
        text = f"run it on another node than {pattern.node}" + (
            f", with {avoid.format(node=pattern.node)}" if avoid else ""
        )
        ask = pattern.step._replace(text=f"for an administrator: {pattern.step.text}")
        own = () if first.summary == pattern.summary else first.fix[:2]
        where = first.where.updated(Where(host=pattern.node))
        first = first._replace(fix=(Step(text), ask, *own), action="exclude_node", where=where)
    elif pattern.about != "setting":
        first = first._replace(fix=(pattern.step, *first.fix[:3]))
    return report._replace(findings=(first, *report.findings[1:]))
