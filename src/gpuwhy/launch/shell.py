"""Small shell processes that do what gpuwhy cannot do itself, such as outliving it. A shell costs a millisecond."""

import contextlib
import os
import signal
from collections.abc import Mapping, Sequence

# Everything that can be caught, but for news of children and the faults of a process's own.
_LEFT_ALONE = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}
CATCHABLE = frozenset(int(number) for number in signal.valid_signals() - _LEFT_ALONE)
# Slurm and systemd signal every process of a job, and these must last until the job has ended.
IGNORE_SIGNALS = f"trap '' {' '.join(str(number) for number in sorted(CATCHABLE - {signal.SIGPIPE}))}"


def start_shell(script: str, files: Mapping[int, int], words: Sequence[str] = (), own_session: bool = True) -> int:
    """Returns its pid. `files` gives its descriptors 0 to 2; it has none of gpuwhy's others."""
    import fcntl

    copies = {target: fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, 3) for target, source in files.items()}
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_DUP2, copies[target], target)
        if target in copies
        else (os.POSIX_SPAWN_OPEN, target, os.devnull, os.O_RDWR, 0)
        for target in range(3)
    ]
    actions += [(os.POSIX_SPAWN_CLOSE, file) for file in _inherited_files()]
    try:
        return os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", script, *words],
            {"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            file_actions=actions,
            setsid=own_session,
            setsigmask=(),
            setsigdef=CATCHABLE,
        )
    finally:
        for copy in copies.values():
            os.close(copy)


def _inherited_files() -> list[int]:
    found = []
    for file in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if file > 2 and os.get_inheritable(file):
                found.append(file)
    return found
