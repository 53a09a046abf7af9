"""What the user gave (files, folders, standard input, text) to facts."""

import io
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, cast

from gpuwhy.logs import coredump
from gpuwhy.logs.crowd import Crowd
from gpuwhy.logs.exports import as_printed
from gpuwhy.logs.kept_text import KeptText
from gpuwhy.logs.names import rank_of_file
from gpuwhy.logs.opening import HEAD, Stream, why_no_text
from gpuwhy.logs.parallel import map_files
from gpuwhy.logs.reader import read_log
from gpuwhy.logs.run_folders import RUN_FILES, is_trackers_own, older_runs, only_the_exit, read_run_file
from gpuwhy.model.errors import InputError
from gpuwhy.model.facts import Fact, Fault, Member
from gpuwhy.model.findings import Background, Evidence, Source, Unchecked
from gpuwhy.record.file_names import MARK_PREFIXES, NODE_FILE, RECORD_FILE, STACKS_FILE

if TYPE_CHECKING:  # only --jobs pays for importing it
    from gpuwhy.logs.haste import Haste

MANY_FILES, MOST_FILES = 200, 200_000
_LARGEST_SHARED_REPORT = 1 << 20
_OWN_REPORTS = (b"<!-- gpuwhy", b"<title>gpuwhy: ", b'{\n  "schema": 1,', b'{"schema": 1,')
_MOST_SKIPS_LISTED = 50
_TASK_FILES = (RECORD_FILE, NODE_FILE)
CODE_FOLDERS = {".git", "__pycache__", "site-packages", "node_modules", ".ipynb_checkpoints"}
# Source code holds the text of errors that never happened.
_SOURCE_CODE = (".py", ".pyi", ".pyx", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".patch", ".diff")

ShowProgress = Callable[[int, int], None]  # files done, of how many


class _Unreadable(InputError):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"{name}: {why}")
        self.why = why


def read_inputs(
    paths: Sequence[str], progress: ShowProgress | None = None, *, haste: "Haste | None" = None
) -> list[Fact]:
    """The facts of one job. `-` is standard input. `haste` is as for `read_log`."""
    facts: list[Fact] = []
    files: list[tuple[str, bool]] = []
    for path in paths:
        if os.path.basename(path) == RECORD_FILE and os.path.isfile(path):
            path = os.path.dirname(path) or "."  # it means nothing without the files beside it
        if path == "-":
            facts += _read_pipe("<stdin>", sys.stdin.buffer)
        elif os.path.isdir(path):
            known = len(files) + len(facts)
            for found in _walk(path):
                if isinstance(found, str):
                    files += [] if haste and found in haste.already_read else [(found, True)]
                else:
                    facts.append(found)
            if len(files) + len(facts) == known:
                raise InputError(f"{path}: the folder is empty")
        else:
            files.append((path, False))
    readable = any(not isinstance(fact, Unchecked | Background) for fact in facts) or "-" in paths
    read = partial(_read_listed, crowd=Crowd() if len(files) >= MANY_FILES else None, haste=haste)
    for found_in_file, was_read in map(read, files) if haste else map_files(read, files, progress):
        facts += found_in_file
        readable |= was_read
    if not readable:
        skipped = "".join([f"; {fact.what}: {fact.why}" for fact in facts if isinstance(fact, Unchecked)][:3])
        raise InputError(f"{', '.join(paths)}: holds no text that could be a log{skipped}")
    return [*_with_few_skips(facts), Background(sources=tuple(Source(path) for path, _ in files))]


def read_text(text: str, name: str) -> list[Fact]:
    data = text.encode("utf-8", "replace")
    return [*_read_log_or_report(name, Stream(io.BytesIO(data))), Background(sources=(Source(name, data),))]


def _read_pipe(name: str, pipe: IO[bytes]) -> list[Fact]:
    kept = KeptText(pipe)
    return [*_read_stream(name, cast(IO[bytes], kept)), Background(sources=(Source(name, bytes(kept)),))]


def files_to_read(path: str) -> list[str]:
    return [found for found in _walk(path) if isinstance(found, str)] if os.path.isdir(path) else [path]


def _read_listed(entry: tuple[str, bool], crowd: Crowd | None, haste: "Haste | None") -> tuple[list[Fact], bool]:
    path, in_folder = entry
    if in_folder and os.path.basename(path) == RECORD_FILE:
        from gpuwhy.record.run_facts import read_record

        facts = read_record(os.path.dirname(path))
        return crowd.without_repeats(facts) if crowd else facts, any(not isinstance(each, Unchecked) for each in facts)
    try:
        try:
            if not in_folder and stat.S_ISCHR(os.stat(path).st_mode) and not path.startswith("/dev/std"):
                raise _Unreadable(path, "it is a device, not a log")
            with open(path, "rb") as file:
                facts = _read_stream(path, file, in_folder, crowd, haste) if file.seekable() else _read_pipe(path, file)
                return _with_rank(path, facts), True
        except OSError as error:
            raise _Unreadable(path, (error.strerror or str(error)).lower()) from None
    except InputError as error:
        if not in_folder:
            raise InputError(str(error)) from None
        why = error.why if isinstance(error, _Unreadable) else str(error)
        rank = [Member(Evidence(path, None, "an empty log"), rank_of_file(path))] if why == "it is empty" else []
        if why == "it is empty" and os.path.exists(os.path.join(os.path.dirname(path), RECORD_FILE)):
            return [], False  # the job, or the library, had nothing to say
        return [*rank, Unchecked(path, why)], False


def _read_stream(
    name: str, file: IO[bytes], in_folder: bool = False, crowd: Crowd | None = None, haste: "Haste | None" = None
) -> list[Fact]:
    stream = Stream(file)
    head = stream.peek()
    if not head.strip() and len(head) < HEAD:
        raise _Unreadable(name, stream.cut or "it is empty")
    if coredump.is_gpu_core_dump(head) and file.seekable():
        return coredump.read_core_dump(name, file)
    if head.startswith(b"\x80") or os.path.basename(name) in (STACKS_FILE, NODE_FILE):
        from gpuwhy.logs.cluster_files import Refused, read_cluster_file

        try:
            if (found := read_cluster_file(name, stream)) is not None:
                return found
        except Refused as refusal:
            raise _Unreadable(name, f"it is {refusal}") from None
    if why := why_no_text(head):
        raise _Unreadable(name, why)
    if any(sign in head for sign in _OWN_REPORTS[not in_folder :]):  # Markdown is made to be read back
        raise _Unreadable(name, "it is an earlier report of gpuwhy's, not a log")
    if in_folder and os.path.basename(name) in RUN_FILES:
        return read_run_file(name, stream.read(_LARGEST_SHARED_REPORT).decode("utf-8", "replace"))
    facts = _read_log_or_report(name, stream, crowd, haste)
    return [*facts, Unchecked(f"the end of {name}", stream.cut)] if stream.cut else facts


def _read_log_or_report(
    name: str, stream: Stream, crowd: Crowd | None = None, haste: "Haste | None" = None
) -> list[Fact]:
    head = stream.peek()
    if name.removesuffix(".gz").endswith(".ipynb") or head.lstrip(b"\xef\xbb\xbf{ \r\n").startswith(b'"cells": ['):
        from gpuwhy.logs.notebook_file import read_notebook

        return read_notebook(name, stream)
    if _OWN_REPORTS[0] in head:
        from gpuwhy.logs.shared_report import read_report

        text = stream.read(_LARGEST_SHARED_REPORT)
        if shared := read_report(text.decode("utf-8", "replace"), name):
            return shared
        stream.unread(text)
    log = as_printed(stream)
    return only_the_exit(name, read_log(name, log.read, crowd, numbers=log.numbers, haste=haste))


def _with_rank(path: str, facts: list[Fact]) -> list[Fact]:
    """A per-rank log says in its name whose it is."""
    rank = rank_of_file(path)
    if rank is None:
        return facts
    ranked: list[Fact] = [Member(Evidence(path, None, f"the log of rank {rank}"), rank)]
    for fact in facts:
        anonymous = isinstance(fact, Fault) and fact.rank is None and fact.event.emitter not in ("slurm", "launcher")
        ranked.append(fact._replace(rank=rank) if anonymous else fact)  # type: ignore[call-arg]
    return ranked


def _walk(top: str) -> Iterator[str | Fact]:
    """The files to read under a folder, and notes on what is left out. Links to folders are followed once."""
    pending, seen, count = [top], set(), 0
    while pending:
        folder = pending.pop()
        try:
            identity = os.stat(folder)
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if folder == top:
                raise InputError(f"{top}: {(error.strerror or '').lower()}") from None
            yield Unchecked(folder, (error.strerror or "unreadable").lower())
            continue
        if (identity.st_dev, identity.st_ino) in seen:
            continue
        seen.add((identity.st_dev, identity.st_ino))
        structured: Sequence[str] = ()
        if any(entry.name == RECORD_FILE and entry.is_file() for entry in entries):
            from gpuwhy.record import run_facts

            structured = tuple(run_facts.STRUCTURED_FILES)
            yield os.path.join(folder, RECORD_FILE)
        count += len(entries)
        if count > MOST_FILES:
            raise InputError(f"{top} holds over {MOST_FILES:,} files; give the folder that holds the job's logs")
        older, notes = older_runs(folder, [entry.name for entry in entries])
        yield from notes
        entries = [entry for entry in entries if not entry.name.startswith(MARK_PREFIXES) and entry.name not in older]
        entries = [entry for entry in entries if not is_trackers_own(entry.path)] if "run-" in folder else entries
        entries = [entry for entry in entries if entry.name not in structured]
        folders = [entry.path for entry in reversed(entries) if _kind(entry) == "folder"]
        if folders[1:] and any(os.path.exists(f"{each}/{name}") for each in folders for name in _TASK_FILES):
            from gpuwhy.record.launch_groups import choose_launch

            folders, left_out = choose_launch(folders)
            yield from left_out
        pending += folders
        for entry in entries:
            kind = _kind(entry)
            if kind == "file":
                yield entry.path
            elif kind != "folder":
                yield Unchecked(entry.path, kind)


def _kind(entry: os.DirEntry[str]) -> str:
    """`file` or `folder` if it is to be read; otherwise why not."""
    try:
        if entry.is_dir():
            return "it holds code, not logs" if entry.name in CODE_FOLDERS else "folder"
        if not entry.is_file():
            return "it is not a regular file"
    except OSError as error:
        return (error.strerror or "unreadable").lower()
    return "it is source code" if entry.name.endswith(_SOURCE_CODE) else "file"


def _with_few_skips(facts: list[Fact]) -> list[Fact]:
    kept: list[Fact] = []
    counts: dict[str, int] = {}
    for fact in facts:
        if isinstance(fact, Unchecked):
            counts[fact.why] = counts.get(fact.why, 0) + 1
            if counts[fact.why] > _MOST_SKIPS_LISTED:
                continue
        kept.append(fact)
    over = {why: count - _MOST_SKIPS_LISTED for why, count in counts.items() if count > _MOST_SKIPS_LISTED}
    return [*kept, *(Unchecked(f"{count} more", why) for why, count in over.items())]
