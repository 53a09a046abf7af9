"""Walks the folders, and sorts what is in them into logs, folders of one run, and schedulers' books."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from gpuwhy.jobs.account import Account
from gpuwhy.jobs.condor_log import is_condor_log, read_condor_log
from gpuwhy.jobs.log_names import LogName, log_name
from gpuwhy.jobs.sacct import is_sacct, read_sacct
from gpuwhy.logs.inputs import CODE_FOLDERS
from gpuwhy.logs.opening import Stream
from gpuwhy.logs.run_folders import WANDB_RUN
from gpuwhy.model.errors import InputError
from gpuwhy.record.file_names import OUTPUT_FILE, RECORD_FILE, TIMELINE_FILE

MOST_FILES = 2_000_000
_MAY_BE_BOOKS = re.compile(r"(?i)acct|account|\.(?:txt|[cpt]sv|dat)(?:\.gz)?$|^[^.]+$")
_OF_AN_ENVIRONMENT = ("conda-meta", "pyvenv.cfg")
_HIDDEN_BUT_OF_JOBS = (".submitit", ".local", ".gpuwhy", ".logs", ".slurm")


class Log(NamedTuple):
    path: str
    name: LogName
    top: str  # the folder that was given
    run: str | None  # the Hydra run that it lies in


class Run(NamedTuple):
    path: str
    kind: Literal["wandb", "hydra", "record", "ranks"]
    top: str
    run: str | None


class Tree:
    def __init__(self, tops: Sequence[str], on_folder: Callable[[], None] = lambda: None) -> None:
        self.tops = tops
        self.logs: list[Log] = []
        self.runs: list[Run] = []
        self.accounts: list[Account] = []
        self.books: list[tuple[Log, list[Account]]] = []  # HTCondor's, which are named as their job's other files
        self.notes: list[str] = []
        self.unreadable: list[str] = []
        self._seen: set[tuple[int, int]] = set()
        self._entries = 0
        for top in tops:
            if os.path.isdir(top):
                self._walk(top, on_folder)
            elif not os.path.isfile(top):
                raise InputError(f"{top}: {'not a folder or a file' if os.path.exists(top) else 'no such folder'}")
            elif self._is_new(top):
                name = os.path.basename(top)
                self._add_file(top, log_name(name) or LogName(name), os.path.dirname(top), None)

    def by_cluster(self) -> list["Tree"]:
        """Where two folders' books give one id to different jobs, each such folder is a cluster of its own."""
        first: dict[str | None, Account] = {}
        folders = set()
        for account in self.accounts:
            other = first.setdefault(account.labels.id, account)
            if (other.labels.user, other.labels.name) != (account.labels.user, account.labels.name):
                folders |= {os.path.join(os.path.dirname(each.source.source), "") for each in (account, other)}
        if len(folders) < 2:
            return [self]
        parts = {folder: Tree(()) for folder in (*sorted(folders, key=lambda each: (-len(each), each)), "")}

        def part_of(path: str) -> Tree:
            return parts[next(filter(path.startswith, parts))]

        for log in self.logs:
            part_of(log.run or log.path).logs.append(log)
        for run in self.runs:
            part_of(run.run or run.path).runs.append(run)
        for account in self.accounts:
            part_of(account.source.source).accounts.append(account)
        for book in self.books:
            part_of(book[0].path).books.append(book)
        return list(parts.values())

    def holds(self, path: str) -> bool:
        """Whether this file is one of those that are read."""
        paths = {*(log.path for log in self.logs), *(account.source.source for account in self.accounts)}
        is_in_a_run = any(_is_within(path, run.path) for run in self.runs if run.kind != "hydra")
        return is_in_a_run or any(
            os.path.basename(its) == os.path.basename(path) and os.path.samefile(its, path) for its in paths
        )

    def _walk(self, top: str, on_folder: Callable[[], None]) -> None:
        pending: list[tuple[str, str | None]] = [(top.rstrip(os.sep) or top, None)]
        while pending:
            folder, run = pending.pop()
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name) if self._is_new(folder) else []
            except OSError as error:
                if folder == top.rstrip(os.sep):
                    raise InputError(f"{top}: {(error.strerror or 'unreadable').lower()}") from None
                self.unreadable.append(folder)
                continue
            on_folder()
            self._entries += len(entries)
            if self._entries > MOST_FILES:
                raise InputError(f"{top} holds over {MOST_FILES:,} files; give the folders that hold the logs")
            names = {entry.name for entry in entries}
            if kind := _kind_of_run(folder, names):
                self.runs.append(Run(folder, kind, top, run))
                if kind != "hydra":
                    continue
                run = folder
            if names.isdisjoint(_OF_AN_ENVIRONMENT):
                pending += reversed([(path, run) for path in self._sort(entries, top, run)])

    def _sort(self, entries: list[os.DirEntry[str]], top: str, run: str | None) -> Iterator[str]:
        """Takes the files, and yields the folders."""
        for entry in entries:
            name = entry.name
            try:
                if entry.is_dir():
                    is_left = name in CODE_FOLDERS or (name[0] == "." and name not in _HIDDEN_BUT_OF_JOBS)
                    yield from () if is_left or name == "latest-run" else (entry.path,)
                elif entry.is_file() and name[0] != "." and not _is_wandbs_own(entry.path):
                    named = log_name(name)
                    is_met_again = entry.is_symlink() and _is_within(entry.path, top)
                    if (named or _MAY_BE_BOOKS.search(name)) and not is_met_again:
                        self._add_file(entry.path, named, top, run)
            except OSError:
                self.unreadable.append(entry.path)

    def _add_file(self, path: str, name: LogName | None, top: str, run: str | None) -> None:
        if not (name and name.scheduler) and self._is_no_log(path, name and Log(path, name, top, run)):
            return
        if name:
            self.logs.append(Log(path, name, top, run))

    def _is_no_log(self, path: str, log: Log | None) -> bool:
        """A scheduler's books are read here."""
        name = os.path.basename(path).lower()
        if name.endswith((".out", ".err")) and "acct" not in name and re.search(r"\d{3}", name):
            return False  # a job that prints its own sacct is still a job
        try:
            with open(path, "rb") as file:
                stream = Stream(file)
                head = stream.peek().decode("utf-8-sig", "replace")
                lines = (line.decode("utf-8-sig", "replace") for part in stream.lines() for line in part.splitlines())
                if head.startswith("\x7fELF"):  # a compiler's a.out
                    return True
                if is_condor_log(head):
                    self.accounts += (accounts := read_condor_log(path, lines))
                    self.books += [(log, accounts)] if log else []
                elif is_sacct(head if log is None or "acct" in name else io.StringIO(head.lstrip()).readline()):
                    accounts, notes = read_sacct(path, lines)
                    self.accounts += accounts
                    self.notes += notes
                elif "sacct" in name and not name.endswith((".sh", ".py", ".err")):
                    self.notes.append(
                        f"{path} was not read: it has no heading with JobID; save it without -n or --json"
                    )
                else:
                    return False
        except OSError:
            self.unreadable += [path] if log is None else []
            return False
        return True

    def _is_new(self, path: str) -> bool:
        status = os.stat(path)
        identity, known = (status.st_dev, status.st_ino), len(self._seen)
        self._seen.add(identity)
        return len(self._seen) > known


def _kind_of_run(folder: str, names: set[str]) -> Literal["wandb", "hydra", "record", "ranks"] | None:
    if RECORD_FILE in names and not names.isdisjoint((OUTPUT_FILE, TIMELINE_FILE)):
        return "record"
    if names and re.fullmatch(WANDB_RUN, os.path.basename(folder)):
        return "wandb"
    return "hydra" if ".hydra" in names else "ranks" if "attempt_0" in names else None  # the last is torchrun's


def _is_wandbs_own(path: str) -> bool:
    return f"wandb{os.sep}debug" in path


def _is_within(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), ""))
