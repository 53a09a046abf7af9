"""All reading of other processes. A process that has gone, or may not be looked at, gives None or nothing.

Ancestry is read from /proc itself, since every launch needs it and importing psutil would add a quarter to a launch.
"""

import contextlib
import os
import re
import sys
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # PROC_PID_INIT_INO, fixed in the kernel


class Process(NamedTuple):
    pid: int
    name: str
    owner: str | None
    words: tuple[str, ...]
    variables: dict[str, str] | None  # None for another user's process
    folder: str | None


class Status(NamedTuple):
    state: str  # as `ps` shows it: T is stopped, Z is ended
    parent: int
    start_ticks: int  # with the pid, it names a process for good


def describe(pid: int) -> Process | None:
    import psutil

    try:
        found = psutil.Process(pid).as_dict(["name", "username", "cmdline", "environ", "cwd"])
    except (psutil.Error, OSError, ValueError):
        return None
    words = tuple(found["cmdline"] or ())
    return Process(pid, found["name"] or "", found["username"], words, found["environ"], found["cwd"])


def read(pid: int, name: str) -> bytes:
    """A file of the process in /proc; empty if it cannot be read."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def status(pid: int) -> Status | None:
    fields = read(pid, "stat").rpartition(b")")[2].split()
    return Status(fields[0].decode(), int(fields[1]), int(fields[19])) if fields else None


def started_at(pid: int) -> float | None:
    """Seconds since the epoch."""
    found = status(pid)
    if found is None or sys.platform != "linux":
        return None
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + found.start_ticks / os.sysconf("SC_CLK_TCK")


def first_thread_seconds(pid: int) -> float:
    """Of the CPU, and exact: `cpu_time.cpu_seconds` counts all threads, but only in ticks."""
    return int((read(pid, "schedstat").split() or [b"0"])[0]) / 1e9


def private_bytes(pid: int) -> int:
    """Its RAM, without files and shared memory."""
    pages = read(pid, "statm").split()
    return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") if pages else 0


def ancestors(pid: int) -> Iterator[int]:
    """Its parent first."""
    for _ in range(256):  # a reused pid could make a loop
        found = status(pid)
        if found is None or not found.parent:
            return
        pid = found.parent
        yield pid


def all_pids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return []


def descendants(roots: Collection[int], without: Collection[int] = ()) -> list[int]:
    """The living processes below `roots`, nearest first, leaving out those in `without` and all below them."""
    if os.path.exists("/proc/thread-self/children"):
        children_of = _children
    else:  # not every kernel lists children, and then every process has to be read
        parents = {pid: found.parent for pid in all_pids() if (found := status(pid))}

        def children_of(pid: int) -> list[int]:
            return [child for child, parent in parents.items() if parent == pid]

    below: list[int] = []
    seen = {*roots, *without}
    # A process whose parent dies during the walk may move up to a root, so the roots are asked again after it.
    while branch := [child for root in roots for child in children_of(root) if child not in seen]:
        seen.update(branch)
        for pid in branch:
            fresh = [child for child in children_of(pid) if child not in seen]
            seen.update(fresh)
            branch += fresh
        below += branch
    return [pid for pid in below if is_alive(pid)]


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in read(pid, f"task/{thread}/children").split()]


def is_alive(pid: int) -> bool:
    found = status(pid)
    return found is not None and found.state not in "ZX"


def belongs_to_another_user(pid: int) -> bool:
    """True even where /proc hides other users' processes."""
    try:
        if sys.platform == "linux":
            os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return False


def mapped_files(pid: int) -> set[str]:
    """The paths of the libraries, and other files, that the process has loaded."""
    paths = {line[line.find(b" /") + 1 :] for line in read(pid, "maps").splitlines() if b" /" in line}
    return {os.fsdecode(path.removesuffix(b" (deleted)")) for path in paths}


def is_python(pid: int) -> bool:
    """By what it has loaded, since a process may rename itself; by its name, since it may hide what it has loaded."""

    def is_named(path: str) -> bool:
        return bool(re.match(r"(?:lib)?python(?:\d|$)", os.path.basename(path)))

    return is_named(os.fsdecode(read(pid, "cmdline").partition(b"\0")[0])) or any(map(is_named, mapped_files(pid)))


def variables(pid: int) -> dict[str, str]:
    """As they were when it started."""
    return dict(os.fsdecode(entry).partition("=")[::2] for entry in read(pid, "environ").split(b"\0"))


def pid_namespace() -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return None


def sees_every_process() -> bool:
    """False in a container with pids of its own."""
    return pid_namespace() in (None, _FIRST_PID_NAMESPACE)
