"""RAM, the control group's share of it, /dev/shm and cores. None is "not known", or for a limit, "none is set"."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple


class HostMemory(NamedTuple):
    total_bytes: int | None = None
    available_bytes: int | None = None
    cgroup_limit_bytes: int | None = None  # the tightest one above this process, if it is less than the RAM
    cgroup_used_bytes: int | None = None  # of that group, page cache included
    cgroup_oom_kills: int | None = None  # a running count
    shm_total_bytes: int | None = None
    shm_free_bytes: int | None = None


class Limits:
    """Finds the control groups once, so that reading them again is cheap."""

    def __init__(self, root: str = "/") -> None:
        self._root = root
        total = _figures(os.path.join(root, "proc/meminfo")).get("MemTotal:", 1 << 50) * 1024
        groups = _groups(root, "memory")
        limits = [(_number(group, "memory.max", "memory.limit_in_bytes"), group) for group in groups]
        binding = [(limit, group) for limit, group in limits if limit and limit < total]
        self._limit: int | None = min(binding)[0] if binding else None
        self._group = min(binding)[1] if binding else None
        # Version 1 counts a kill only in the victim's own group.
        counters = (os.path.join(group, name) for group in groups for name in ("memory.events", "memory.oom_control"))
        self._counter = next(filter(os.path.exists, counters), "")

    def read(self) -> HostMemory:
        ram = {name: size * 1024 for name, size in _figures(os.path.join(self._root, "proc/meminfo")).items()}
        return HostMemory(
            ram.get("MemTotal:"),
            ram.get("MemAvailable:"),
            self._limit,
            _number(self._group, "memory.current", "memory.usage_in_bytes") if self._group else None,
            _figures(self._counter).get("oom_kill"),
            *_space(os.path.join(self._root, "dev/shm")),
        )

    def held_and_room(self) -> tuple[int | None, int | None]:
        """What a group with a limit holds, and how much more RAM can be had. The page cache counts as room."""
        now = self.read()
        if not (self._group and self._limit and now.cgroup_used_bytes):
            return None, now.available_bytes
        figures = _figures(os.path.join(self._group, "memory.stat"))
        cache = sum(figures.get(f"total_{name}", figures.get(name, 0)) for name in ("active_file", "inactive_file"))
        held = now.cgroup_used_bytes - cache
        return held, max(min(self._limit - held, now.available_bytes or self._limit), 0)


def host_memory() -> HostMemory:
    return Limits().read()


def cores_allowed(pids: Sequence[int], root: str = "/") -> float:
    """Those that any of these processes may run on, or the first one's quota if that is less."""
    cores: set[int] = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            cores |= os.sched_getaffinity(pid)
    limits = [float(len(cores) or os.cpu_count() or 1)]
    for group in _groups(root, "cpu", str(pids[0])) if pids else ():
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # version 2's, then version 1's
        words = " ".join(_text(os.path.join(group, name)) for name in names).split()
        if len(words) == 2 and all(map(str.isdigit, words)):
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def _groups(root: str, kind: str, process: str = "self") -> list[str]:
    """The process's group, then those above it. A container may see only the top, as its own."""
    paths = {}
    for line in _text(os.path.join(root, "proc", process, "cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    controller = kind if kind in paths else ""
    if controller not in paths:
        return []
    parts = [part for part in paths[controller].split("/") if part not in ("", "..")]
    return [os.path.join(root, "sys/fs/cgroup", controller, *parts[:depth]) for depth in range(len(parts), -1, -1)]


def _space(path: str) -> tuple[int | None, int | None]:
    if sys.platform == "linux" and os.path.isdir(path):
        disk = os.statvfs(path)
        return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize
    return None, None


def _text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _number(folder: str, *names: str) -> int | None:
    texts = (_text(os.path.join(folder, name)).strip() for name in names)
    return next((int(text) for text in texts if text.isdigit()), None)


def _figures(path: str) -> dict[str, int]:
    rows = map(str.split, _text(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}
