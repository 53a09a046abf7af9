"""Compiles the hook's crash handler, once for each user and kind of machine, so that the wheel stays pure Python."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterator

from gpuwhy import inside

_SOURCE = os.path.join(os.path.dirname(inside.__file__), "crash_handler.c")
# The system's libgcc_s, once loaded, would stand in for the newer one that an environment brings. Lazy binding would
# run the loader inside the handler.
_OPTIONS = ("-O1", "-shared", "-fPIC", "-fasynchronous-unwind-tables", "-static-libgcc", "-Wl,-z,now,-z,nodelete")
_COMPILE_SECONDS = 20
_RETRY_SECONDS = 24 * 3600  # a compiler that cannot build it must not slow every launch


def crash_variables() -> dict[str, str]:
    """Empty if there is no library, and none can be built."""
    for folder in _caches():
        with contextlib.suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            status, library = os.lstat(folder), os.path.join(folder, _name())
            # Whoever can write here runs code in the job.
            is_private = status.st_uid == os.getuid() and not os.stat(folder).st_mode & 0o022
            if is_private and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
                return {inside.CRASH_LIBRARY: library} if os.path.exists(library) or _build(library) else {}
    return {}


def _caches() -> Iterator[str]:
    """The second is for a home that is missing or read-only."""
    cache = os.environ.get("XDG_CACHE_HOME", "")
    if os.path.isabs(cache := cache if os.path.isabs(cache) else os.path.expanduser("~/.cache")):
        yield os.path.join(cache, "gpuwhy")
    yield os.path.abspath(os.path.join(os.environ.get("TMPDIR") or "/tmp", f"gpuwhy-{os.getuid()}-cache"))


def _name() -> str:
    """A cluster's nodes and containers may share one home."""
    libc = ""
    with contextlib.suppress(OSError, ValueError):
        libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    with open(_SOURCE, "rb") as source:
        digest = zlib.crc32(source.read() + repr((_OPTIONS, libc)).encode())
    return f"crash_handler-{os.uname().machine}-{digest:08x}.so"


def _build(library: str) -> bool:
    """Raises OSError if the folder cannot be written to."""
    import shutil
    import subprocess

    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)
    failed, draft = f"{library}.failed", f"{library}.{os.urandom(6).hex()}"
    if compiler is None or (os.path.exists(failed) and time.time() - os.path.getmtime(failed) < _RETRY_SECONDS):
        return False
    os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o700))
    try:
        quiet = subprocess.DEVNULL
        words = [compiler, *_OPTIONS, "-o", draft, _SOURCE, "-ldl"]
        subprocess.run(words, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_COMPILE_SECONDS, check=True)
        _publish(draft, library)
        return True
    except subprocess.SubprocessError:
        with open(failed, "w"):
            return False
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _publish(draft: str, library: str) -> None:
    """The first launch wins. On NFS, replacing the file would take it from under a job that has it loaded."""
    with open(draft, "rb") as built:
        os.fsync(built.fileno())
    try:
        os.link(draft, library)
    except OSError:
        if not os.path.exists(library):  # a file system without hard links
            os.rename(draft, library)
