"""The folder in which launches of all users tell one another which GPUs they hold or wait for.

Each launch writes files of its own, and keeps an flock on them: a file that nobody has locked is void. Nobody waits
for a lock, so a stopped process cannot block others. Files of others are untrusted, and are only ever read.
"""

import contextlib
import fcntl
import json
import os
import stat
import time
from collections.abc import Sequence
from typing import NamedTuple

from gpuwhy.host import processes

STALE_SECONDS = 10.0  # a waiter, or a claim not yet confirmed, counts for this long after its last sign of life
_MOST_BYTES, _MOST_HEIRS = 1 << 14, 64


class Claim(NamedTuple):
    token: str
    state: str  # "waiting" for some of `uuids`, "trying" to take them, or "held"
    uuids: tuple[str, ...]
    wanted: int  # how many of them
    share_bytes: int | None  # of each GPU; None for all of it
    since: float
    pid: int
    namespace: str | None
    uid: int = -1  # the file's owner
    heirs: tuple[int, ...] = ()  # the processes that keep it, now that `pid` has ended


def default_folder() -> str:
    """The same for every user of a machine. /tmp comes second, since schedulers give each job its own."""
    with contextlib.suppress(OSError):
        if os.stat("/run/lock").st_mode & stat.S_IWOTH:
            return "/run/lock/gpuwhy"
    return "/tmp/gpuwhy-locks"


class Board:
    def __init__(self, create: bool = True) -> None:
        """Raises OSError if the folder cannot be used."""
        chosen = os.environ.get("GPUWHY_LOCK_DIR")
        path = chosen or default_folder()
        mask = os.umask(0)  # in one step, or another user could find it closed
        try:
            with contextlib.suppress(FileExistsError):
                if create:
                    os.mkdir(path, 0o1777)
        finally:
            os.umask(mask)
        self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | (0 if chosen else os.O_NOFOLLOW))

    def close(self) -> None:
        os.close(self._folder)

    def post(self, claim: Claim) -> "Posting":
        return Posting(self._folder, claim)

    def read(self) -> list[Claim]:
        """The claims that count now, oldest first."""
        found = (self._read(name) for name in os.listdir(self._folder) if name.endswith(".claim"))
        return sorted(filter(None, found), key=lambda claim: (claim.since, claim.token))

    def _read(self, name: str) -> Claim | None:
        try:
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=self._folder)
        except OSError:
            return None
        try:
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode):
                return None
            if not _is_locked(file):
                os.unlink(name, dir_fd=self._folder)  # refused for another user's file, who will do it later
                return None
            claim = _parse(os.read(file, _MOST_BYTES), status.st_uid)
            fresh = abs(time.time() - status.st_mtime) < STALE_SECONDS
            return claim if claim.state == "held" or (fresh and not _is_stopped(claim)) else None
        except (OSError, ValueError, TypeError, KeyError, RecursionError, OverflowError):
            return None
        finally:
            os.close(file)


class Posting:
    """Our own claim. It counts until it is withdrawn, or until every process that has `file` open has ended."""

    def __init__(self, folder: int, claim: Claim) -> None:
        self._folder, self._name = folder, f"{os.urandom(12).hex()}.claim"
        draft = self._name + ".new"
        self.file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600, dir_fd=folder)
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.fchmod(self.file, 0o644)
            os.write(self.file, json.dumps(claim._asdict()).encode() + b"\n")
            os.rename(draft, self._name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            self._name = draft
            self.withdraw()
            raise

    def touch(self) -> None:
        os.utime(self.file)

    def confirm(self) -> None:
        os.write(self.file, b"held\n")

    def withdraw(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._name, dir_fd=self._folder)
        os.close(self.file)


def name_heirs(file: int, offset: int, pids: Sequence[int]) -> None:
    """Rewrites the line that follows a confirmed claim, whose length is `offset`."""
    with contextlib.suppress(OSError):
        os.ftruncate(file, offset)
        os.write(file, " ".join(map(str, pids[:_MOST_HEIRS])).encode() + b"\n")


def is_local(claim: Claim) -> bool:
    """Whether its pid means anything here."""
    return claim.namespace == processes.pid_namespace()


def _is_locked(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _is_stopped(claim: Claim) -> bool:
    status = processes.status(claim.pid) if claim.state == "waiting" and is_local(claim) else None
    return status is not None and status.state in "Tt"


def _parse(data: bytes, uid: int) -> Claim:
    first, _, rest = data.partition(b"\n")
    fields = json.loads(first)
    share = fields["share_bytes"]
    return Claim(
        str(fields["token"]),
        "held" if rest else "waiting" if fields["state"] == "waiting" else "trying",
        tuple(map(str, fields["uuids"])),
        max(1, int(fields["wanted"])),
        None if share is None else max(0, int(share)),
        float(fields["since"]),
        int(fields["pid"]),
        fields["namespace"],
        uid,
        tuple(int(word) for word in rest.split()[1 : 1 + _MOST_HEIRS] if word.isdigit() and len(word) < 10),
    )
