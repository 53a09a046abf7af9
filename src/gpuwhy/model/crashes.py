"""Where a process was when a signal such as SIGSEGV ended it."""

from typing import NamedTuple

from gpuwhy.model.event_types import Frame

SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV = 4, 6, 7, 8, 11  # Linux's numbers, wherever the record is read
# As faulthandler, or a shell, describes each.
SIGNALS = {
    "Illegal instruction": SIGILL, "Aborted": SIGABRT, "Bus error": SIGBUS, "Floating point exception": SIGFPE,
    "Floating-point exception": SIGFPE, "Segmentation fault": SIGSEGV,
}  # fmt: skip


class NativeFrame(NamedTuple):
    library: str  # its path; empty for code that is in no file
    offset: int  # as addr2line takes it
    function: str  # as the linker spells it; empty if there is no symbol


class Crash(NamedTuple):
    signal: int
    frames: tuple[Frame, ...] = ()  # Python's, outermost first
    in_native_thread: bool = False  # the thread that crashed ran no Python, and `frames` are the main thread's
    native: tuple[NativeFrame, ...] = ()  # innermost first; only the hook's compiled handler sees these, and the rest
    pid: int | None = None
    rank: int | None = None
    in_loader_worker: bool = False
    sender: int | None = None  # another process sent the signal; 0 if it is in another namespace
    address: int | None = None  # the one that could not be accessed
    mapped_file: str | None = None  # for a bus error, what is mapped there
    overflowed_stack: bool = False
