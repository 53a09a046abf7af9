"""Whether any process can still write to a file through a descriptor that it holds. Linux only."""

import fcntl
import os
import signal
from functools import cache

import psutil

_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")


def has_no_writer(path: str) -> bool:
    """False where it cannot be told. The kernel grants a read lease only on a file that nobody has open for writing."""
    if not _is_local(os.path.dirname(path)):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            # Whoever opens it meanwhile has us signalled, and the usual SIGIO would be passed on to the job.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGCHLD)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    return True


@cache
def _is_local(folder: str) -> bool:
    """A lease knows nothing of the other machines that share a disk."""
    real = os.path.realpath(folder) + os.sep
    kinds = {each.mountpoint.rstrip(os.sep) + os.sep: each.fstype for each in psutil.disk_partitions(all=True)}
    return kinds.get(max(filter(real.startswith, kinds), key=len, default="")) in _LOCAL
