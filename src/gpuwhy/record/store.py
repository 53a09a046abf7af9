"""This user's records: where they live, which is which, and when they go."""

import contextlib
import os
import shlex
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from gpuwhy.host import processes
from gpuwhy.model.errors import UserError
from gpuwhy.model.findings import Table
from gpuwhy.model.units import KIB, MIB, show_duration
from gpuwhy.record.file_names import RECORD_FILE
from gpuwhy.record.schema import Record

if TYPE_CHECKING:  # every launch imports this module, and pathlib is slow to import
    from pathlib import Path

MOST_BYTES = 500 * MIB
_LEAST_CHARGE = 512 * KIB  # so at most 1,000 records are kept
_PRUNE_SECONDS = 600
_LISTED, _COMMAND_WIDTH = 20, 48


def homes() -> Iterator[str]:
    """The folders that hold records. The second is for a home that is missing or read-only, as in many containers."""
    state = os.environ.get("XDG_STATE_HOME", "")
    yield os.path.join(state if os.path.isabs(state) else os.path.expanduser("~/.local/state"), "gpuwhy")
    if sys.platform == "linux":
        # Named after the first, so that records stay with the XDG_STATE_HOME that they were meant for.
        yield os.path.join(os.environ.get("TMPDIR") or "/tmp", f"gpuwhy-{os.getuid()}-{_digest([state])}")


def new_entry(words: Sequence[str], cwd: str | None, target: str | None = None) -> str:
    """Makes a record's folder, or a link to one that is elsewhere. Raises OSError if no home can be written to."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(now))
    failures = []
    for home in homes():
        try:
            os.makedirs(home, 0o700, exist_ok=True)
            if not _is_ours(home):
                raise PermissionError(f"{home} belongs to another user")
            path = os.path.join(home, f"{stamp}-{_digest([cwd or '', *words])}-{os.urandom(3).hex()}")
            os.symlink(target, path) if target else os.mkdir(path, 0o700)
            return path
        except OSError as error:
            failures.append(error)
    raise failures[0]


def latest_failure(counts_too: Callable[[Record], bool] = lambda _: False) -> "Path":
    """The record of this user's latest failure on this host."""
    from pathlib import Path

    elsewhere = None
    for folder, record in _records():
        if outcome(record) in ("failed", "cut off") or counts_too(record):
            if _is_local(record):
                return Path(folder)
            elsewhere = elsewhere or f"; the latest elsewhere is {shlex.quote(folder)}"
    advice = elsewhere or "; give a log to read, or launch the job with `gpuwhy run -- COMMAND`"
    raise UserError(f"no failed run is recorded on this host{advice}")


def last_success(words: Sequence[str], cwd: str | None) -> tuple[str, Record] | None:
    """The folder and record of the latest run of this command, from this folder, that succeeded."""
    found = _records(f"-{_digest([cwd or '', *words])}-")
    return next(((folder, record) for folder, record in found if outcome(record) == "ok"), None)


def recent_runs() -> Table:
    rows = []
    for (folder, record), _ in zip(_records(), range(_LISTED), strict=False):
        result = outcome(record)
        if result == "failed" and record.status is not None:
            result += f" (signal {-record.status})" if record.status < 0 else f" (status {record.status})"
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.started or 0))
        took = "" if record.seconds is None else show_duration(record.seconds)
        rows.append((started, record.host.name or "", result, took, brief_command(record.command), folder))
    return Table("Recent runs", ("started", "host", "result", "took", "command", "record"), tuple(rows))


def brief_command(words: Sequence[str], width: int = _COMMAND_WIDTH) -> str:
    line = " ".join(shlex.join([*map(os.path.basename, words[:1]), *words[1:]]).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def outcome(record: Record) -> str:
    if record.status is not None:
        return "interrupted" if record.interrupted else "failed" if record.failed else "ok"
    if not _is_local(record):
        return "not ended"
    pid = record.gpuwhy_pid
    born = processes.started_at(pid) if pid and processes.is_alive(pid) else None
    return (
        "running"
        if born is not None and born < (record.started or 0) + 5
        else "cut off"
        if record.pid or record.cut  # the disk may have filled before the pid was written
        else "not started"
    )


def prune(latest: str, most_bytes: int = MOST_BYTES) -> None:
    """Removes the oldest records beside `latest`. After a small record, it does so only now and then."""
    home = os.path.dirname(latest)
    stamp = os.path.join(home, ".pruned")
    with contextlib.suppress(FileNotFoundError):
        if time.time() - os.path.getmtime(stamp) < _PRUNE_SECONDS and _size(latest) <= _LEAST_CHARGE:
            return
    os.close(os.open(stamp, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    total = 0
    for path in _entries(home):
        total += max(_size(path), _LEAST_CHARGE)
        if total > most_bytes and path != latest:
            _remove(path)
    for mark in os.scandir(home):
        if mark.name.startswith(".reported-") and time.time() - mark.stat().st_mtime > 86400:
            os.unlink(mark)


def _remove(path: str) -> None:
    import shutil

    if os.path.islink(path):  # what `--record` wrote is never pruned
        os.unlink(path)
        return
    record = _load(path)
    state = outcome(record) if record else None
    if state != "running" and not (state == "not ended" and time.time() - _changed(path) < 30 * 86400):
        shutil.rmtree(path, ignore_errors=True)


def _size(folder: str) -> int:
    total = 0
    with contextlib.suppress(OSError):
        if not os.path.islink(folder):
            for entry in os.scandir(folder):
                total += _size(entry.path) if entry.is_dir() else entry.stat().st_blocks * 512
    return total


def _records(part: str = "") -> Iterator[tuple[str, Record]]:
    """The one that was written to last comes first."""
    paths = [path for home in homes() for path in _entries(home, part)]
    for path in sorted(paths, key=_changed, reverse=True):
        if record := _load(path):
            yield os.path.realpath(path) if os.path.islink(path) else path, record


def _entries(home: str, part: str = "") -> list[str]:
    try:
        names = os.listdir(home) if _is_ours(home) else []
    except OSError:
        return []
    # Only what `new_entry` named, since `--record` may have been pointed here.
    ours = [name for name in names if part in name and [*map(len, name.split("-"))] == [8, 6, 8, 6]]
    return sorted((os.path.join(home, name) for name in ours), key=_changed, reverse=True)


def _changed(path: str) -> float:
    for each in (os.path.join(path, RECORD_FILE), path):
        with contextlib.suppress(OSError):
            return os.stat(each).st_mtime
    return 0


def _load(folder: str) -> Record | None:
    from gpuwhy.record.load import load_record

    try:
        return load_record(folder)
    except UserError:
        return None


def _is_local(record: Record) -> bool:
    here = os.uname().nodename if sys.platform != "win32" else ""
    return record.host.name in (here, here.partition(".")[0], os.environ.get("SLURMD_NODENAME", here))


def _is_ours(home: str) -> bool:
    if sys.platform == "win32":
        return True
    link, status = os.lstat(home), os.stat(home)
    return link.st_uid == status.st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode)


def _digest(words: Sequence[str]) -> str:
    return f"{zlib.crc32(os.fsencode(chr(0).join(words))):08x}"
