"""Decides which logs, run folders and rows of the scheduler's books are of one job."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpuwhy.jobs import run_labels, settings
from gpuwhy.jobs.account import Account
from gpuwhy.jobs.log_names import id_in, id_of_folder, key_of, without_stream
from gpuwhy.jobs.walk import Log, Run, Tree
from gpuwhy.model.facts import Assessment, Fact
from gpuwhy.model.survey import Labels


class Found(NamedTuple):
    """A job, before it is read."""

    logs: tuple[str, ...]
    folders: tuple[str, ...]
    labels: Labels
    top: str = ""
    title: str = ""  # what to call it if it has no id
    account: Account | None = None
    is_sure: bool = False  # of its id
    kind: str = "logs"
    noted: Mapping[str, list[Fact]] = {}  # of the files that had to be read to find it
    shown_by_others: tuple[Assessment, ...] = ()

    @property
    def has_failed(self) -> bool:
        """By the scheduler's books."""
        return bool(self.account and (self.account.status or self.account.stopped))


def jobs_in(tree: Tree) -> list[Found]:
    return [job for cluster in tree.by_cluster() for job in _jobs_of(cluster)]


def _jobs_of(tree: Tree) -> list[Found]:
    books = _Books(tree.accounts)
    runs = [books.renamed(run) for run in _runs(tree)]
    known = {*books.by_key, *(key_of(run.labels.id) for run in runs if run.labels.id)}
    logs = [books.renamed(each) for each in _logs(tree, known)]
    jobs = [books.accounted(job) for job in _joined(_with_halves_paired(logs), runs)]
    jobs += (Found((), (), each.labels, account=each) for each in books.unclaimed())
    return [job for job in jobs if job.logs or job.folders or job.account]


class _Books:
    def __init__(self, accounts: list[Account]) -> None:
        self._accounts = {key_of(each.labels.id or ""): each for each in accounts}
        tasks = defaultdict(list)
        for key, account in self._accounts.items():
            tasks[key.partition("_")[0]].append(account)
        # HTCondor's $(Cluster) is enough to name a job that was queued once.
        alone = {
            cluster: own[0] for cluster, own in tasks.items() if not own[1:] and own[0].labels.scheduler != "slurm"
        }
        raw = {each.other_id: each for each in accounts if each.other_id}
        self.by_key = {**alone, **raw, **self._accounts}
        self._claimed: set[str | None] = set()

    def renamed(self, job: Found) -> Found:
        """With its id as the scheduler writes it."""
        account = self.by_key.get(key_of(job.labels.id)) if job.labels.id and job.is_sure else None
        return job._replace(labels=job.labels._replace(id=account.labels.id)) if account else job

    def accounted(self, job: Found) -> Found:
        account = job.account or (self.by_key.get(key_of(job.labels.id or "")) if job.is_sure else None)
        if account is None:
            return job
        self._claimed.add(account.labels.id)
        if job.kind == "part":  # the job's ending and its hours are not this run's
            return job._replace(labels=job.labels.filled_from(account.labels._replace(started=None, seconds=None)))
        return job._replace(labels=account.labels.filled_from(job.labels), account=account)

    def unclaimed(self) -> Iterator[Account]:
        return (each for each in self._accounts.values() if each.labels.id not in self._claimed)


def _runs(tree: Tree) -> list[Found]:
    """A Hydra run takes in the logs and the runs under it, and a launch the records of all its tasks."""
    found: dict[object, Found] = {}
    records = sorted(((*run_labels.of_record(run.path), run) for run in tree.runs if run.kind == "record"), key=_start)
    seats: dict[object, int] = defaultdict(int)
    for labels, launch, rank, run in records:
        seats[seat := (os.path.dirname(run.path), launch, rank)] += 1  # only Slurm never uses a launch's name again
        key = (*seat[:2], seats[seat]) if launch and rank is not None else run.path
        found[key] = _with_task(found[key], run, labels) if key in found else _of_run(run, labels)
    for run in (run for run in tree.runs if run.kind != "record"):
        if run.kind == "wandb":
            labels, noted = run_labels.of_wandb(run.path)
        else:
            labels, noted = run_labels.of_hydra(run.path) if run.kind == "hydra" else Labels(), {}
        own = _of_run(run, labels)._replace(noted=noted)
        is_inside = run.run in found and run.kind != "hydra"
        found[run.run if is_inside else run.path] = _merged(found[run.run], own) if is_inside else own
    for log in tree.logs:
        if log.run and not log.name.scheduler:
            found[log.run] = found[log.run]._replace(logs=(*found[log.run].logs, log.path))
    return list(found.values())


def _start(record: tuple[Labels, str | None, int | None, Run]) -> float:
    return record[0].started or 0


def _of_run(run: Run, labels: Labels) -> Found:
    title = os.path.relpath(run.path, run.top) if run.kind == "hydra" else os.path.basename(run.path)
    folders = () if run.kind == "hydra" else (run.path,)
    return Found((), folders, labels, run.top, title, is_sure=labels.id is not None, kind=run.kind)


def _with_task(launch: Found, run: Run, labels: Labels) -> Found:
    nodes = tuple(dict.fromkeys(launch.labels.nodes + labels.nodes))
    cards = tuple(dict.fromkeys(launch.labels.cards + labels.cards))
    labels = launch.labels._replace(nodes=nodes, cards=cards, gpus=len(cards) or launch.labels.gpus)
    return launch._replace(folders=(*launch.folders, run.path), labels=labels)


def _logs(tree: Tree, known: set[str]) -> Iterator[Found]:
    """Files whose names, and whose folders' names, differ only in words such as `out` and `err`."""
    groups: dict[tuple[str, str], list[Log]] = defaultdict(list)
    for log in tree.logs:
        if log.name.scheduler or not log.run:
            groups[_place(log)].append(log)
    books = {_place(log): own[0] for log, own in tree.books if len(own) == 1}
    for (folder, stem), logs in groups.items():
        name, own_folder = logs[0].name, os.path.basename(folder)
        job, is_sure = (name.id, True) if name.id else id_in(stem, known)
        if not is_sure and (of_folder := id_of_folder(own_folder)) and (not job or job == of_folder):
            job, is_sure = of_folder, key_of(of_folder) in known or not stem or len(of_folder) > 5
        sweep = os.path.dirname(folder) if own_folder == job else folder
        labels = Labels(job, name.scheduler, name=name.name, sweep=sweep, settings=settings.from_file_name(stem))
        title = os.path.relpath(os.path.join(folder, stem), logs[0].top or ".") if job is None else ""
        paths = tuple(sorted((log.path for log in logs), key=_is_of_errors))
        title = os.path.basename(os.path.abspath(folder)) if title == "." else title
        yield Found(paths, (), labels, logs[0].top, title, books.get((folder, stem)), is_sure)


def _place(log: Log) -> tuple[str, str]:
    parent, folder = os.path.split(os.path.dirname(log.path))
    return os.path.join(parent, without_stream(folder)).rstrip(os.sep), log.name.stem


def _is_of_errors(path: str) -> bool:
    name = os.path.basename(path).lower()
    return "err" in name.removesuffix(".out") or name.endswith((".er", ".e")) or name.rpartition(".e")[2][:1].isdigit()


def _with_halves_paired(jobs: list[Found]) -> list[Found]:
    """`slurm-123.out` and `train-123.err`: one output and one file of errors, in one folder, with one number."""
    by_number: dict[object, list[Found]] = defaultdict(list)
    for place, job in enumerate(jobs):
        by_number[(job.labels.sweep, job.labels.id) if job.labels.id else place].append(job)
    paired = []
    for same in by_number.values():
        halves = sorted(_is_of_errors(path) for job in same for path in job.logs) if same[1:] else []
        paired += [_merged(*same)] if halves == [False, True] else same
    return paired


def _joined(logs: list[Found], runs: list[Found]) -> Iterator[Found]:
    by_id: dict[str, list[Found]] = defaultdict(list)
    for job in (*logs, *runs):
        if job.is_sure and job.labels.id:
            by_id[key_of(job.labels.id)].append(job)
        else:
            yield job
    for same in by_id.values():
        own = [job for job in same if job.kind == "logs"]
        names = [os.path.basename(path) for job in own for path in job.logs]
        newest = {job.kind: job for job in sorted(same, key=lambda job: job.labels.started or 0) if job.kind != "logs"}
        if len(set(names)) < len(names):  # copies, or two clusters' jobs
            yield from same
        elif own or len(newest) == len(same):
            yield _merged(*own, *newest.values())
        else:  # many runs in one allocation, whose own log is not here
            yield from (job._replace(kind="part") for job in same)


def _merged(first: Found, *others: Found) -> Found:
    for other in others:
        labels = first.labels.filled_from(other.labels)
        first = first._replace(
            logs=tuple(sorted(first.logs + other.logs, key=_is_of_errors)),
            folders=first.folders + other.folders,
            labels=labels._replace(sweep=other.labels.sweep) if other.kind == "hydra" else labels,
            account=first.account or other.account,
            is_sure=first.is_sure or other.is_sure,
            noted={**first.noted, **other.noted},
        )
    return first
