"""Whose code a process crashed in, and how that is said."""

import os
import re
from itertools import takewhile
from typing import Literal, NamedTuple

from gpuwhy.inside.own_code import is_own
from gpuwhy.knowledge import native_libraries as libraries
from gpuwhy.model.crashes import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, Crash, NativeFrame
from gpuwhy.model.event_types import Frame

Kind = Literal[
    "sent",  # by another process: nothing crashed
    "shared_memory",  # a bus error there
    "mapped_file",
    "bus_error",  # at an address that is not known
    "own",  # in the user's own library, or in a call through ctypes
    "import",  # as an installed package was imported
    "vendor",  # in a GPU vendor's library
    "package",  # in another installed library
    "interpreter",
    "own_line",  # only the Python stack is known, and it ends in the user's code
    "package_line",  # or in an installed package
]
_WHAT = {
    SIGSEGV: "a segmentation fault", SIGABRT: "an abort", SIGBUS: "a bus error", SIGILL: "an illegal instruction",
    SIGFPE: "an arithmetic trap",
}  # fmt: skip
_NULL_PAGE = 4096


class Site(NamedTuple):
    crash: Crash
    kind: Kind
    culprit: NativeFrame | None  # the innermost frame that is neither Python's nor the C runtime's
    own_frame: Frame | None

    @property
    def follows_an_exception(self) -> bool:
        """Of C++, which prints it before it aborts."""
        return any(re.search(libraries.TERMINATES, frame.function) for frame in _since_python(self.crash))

    @property
    def failed_an_assertion(self) -> bool:
        return any(frame.function == "__assert_fail" for frame in _since_python(self.crash))

    @property
    def in_the_allocator(self) -> bool:
        """It found the heap damaged, and any earlier code may have done that."""
        inner = takewhile(lambda frame: frame != self.culprit, _since_python(self.crash))
        return any(re.match(libraries.ALLOCATES, frame.function) for frame in inner)

    @property
    def may_be_a_victim(self) -> bool:
        """Python itself seldom crashes, unless an extension has damaged its objects."""
        is_unexplained = self.crash.signal == SIGSEGV and not self.crash.overflowed_stack
        return self.in_the_allocator or (self.kind == "interpreter" and is_unexplained)

    @property
    def imported(self) -> str | None:
        return _imported(self.crash)

    @property
    def summary(self) -> str:
        crash, frame = self.crash, self.own_frame or (self.crash.frames or (None,))[-1]
        at = frame and f"{os.path.basename(frame.file)}{f':{frame.line}' if frame.line else ''}"
        if self.kind == "sent":
            return f"nothing crashed: {self._sender} sent the signal of {_WHAT[crash.signal]}" + (
                f", at {at}" if at else ""
            )
        called = f"in a native thread, while Python was at {at}" if crash.in_native_thread else f"called from {at}"
        parts = [
            " ".join(filter(None, [_WHAT[crash.signal], self._detail(), self._place()])),
            at and (called if crash.native or crash.in_native_thread else f"under {at}"),
            self.imported and f"as {self.imported} was imported",
            crash.in_loader_worker and "in a DataLoader worker",
        ]
        return ", ".join(part for part in parts if part)

    @property
    def values(self) -> dict[str, str]:
        """What a cure's row may name. Each is known only where its advice applies."""
        culprit, signal = self.culprit, self.crash.signal
        name = culprit and os.path.basename(culprit.library)
        is_own_library = self.kind == "own" and culprit is not None and not libraries.is_installed(culprit.library)
        paths = [culprit.library] if culprit else [frame.file for frame in self.crash.frames[-1:]]
        known = {
            "own_library": is_own_library and name,
            "own_path": is_own_library and culprit and culprit.library.lstrip("/"),  # a plain word starts with none
            "own_offset": is_own_library and culprit and f"{culprit.offset:#x}",
            "foreign_call": self.kind == "own" and _is_through_ctypes(self.crash) and "ctypes or cffi",
            "crashed_package": self.kind in ("package", "package_line", "vendor")
            and next(filter(None, map(libraries.package_of, paths)), name),
            "imported": self.kind == "import" and self.imported,
            "heap_user": self.may_be_a_victim and (name or "Python"),
            "overflowed_in": self.crash.overflowed_stack and (name or "Python"),
            "built_for_another_cpu": signal == SIGILL and name,
            "mapped_file": self.kind == "mapped_file" and self.crash.mapped_file,
            "signal_sender": self.kind == "sent" and self._sender,
            "worker_line": self.crash.in_loader_worker and "the dataset's code",
        }
        return {key: value for key, value in known.items() if value and isinstance(value, str)}

    @property
    def _sender(self) -> str:
        return f"pid {self.crash.sender}" if self.crash.sender else "another process"

    def _detail(self) -> str | None:
        crash = self.crash
        if crash.mapped_file:
            return f"on {crash.mapped_file}, which is mapped into memory,"
        if crash.overflowed_stack:
            return "(the stack overflowed)"
        if self.in_the_allocator:
            return "(the heap is corrupt)"
        if self.failed_an_assertion:
            return "(a failed assertion)"
        if self.follows_an_exception:
            return "(an uncaught C++ exception)"
        return "(a null pointer)" if crash.address is not None and crash.address < _NULL_PAGE else None

    def _place(self) -> str:
        if not self.crash.native:
            return "in native code"
        inner = _since_python(self.crash)
        named = (each for each in inner if not libraries.is_runtime(each.library))
        frame = self.culprit or next(named, self.crash.native[0])
        if not self.culprit and self.kind == "own":
            return "in a call through ctypes"
        # A library's inner functions often have no symbol, and the one that it was entered by has.
        same = takewhile(
            lambda each: each.library == frame.library, self.crash.native[self.crash.native.index(frame) :]
        )
        entry = next((each for each in same if each.function), None)
        library = os.path.basename(frame.library) or "code that is in no library"
        function = entry and f"{'in' if entry == frame else 'under'} {libraries.readable(entry.function)}()"
        return f"{function} of {library}" if function else f"in {library}"


def site_of(crash: Crash) -> Site:
    suspects = [frame for frame in _since_python(crash) if not _is_plumbing(frame.library)]
    culprit = suspects[0] if suspects else None
    if culprit and libraries.is_gpu_vendors(culprit.library):  # it trusts the pointers that it is given
        caller = next((frame for frame in suspects if not libraries.is_gpu_vendors(frame.library)), culprit)
        culprit = culprit if libraries.is_installed(caller.library) else caller
    own_frame = next((frame for frame in reversed(crash.frames) if is_own(frame.file) and frame.file[0] != "<"), None)
    own_frame = own_frame or next((frame for frame in reversed(crash.frames) if is_own(frame.file)), None)
    return Site(crash, _kind(crash, culprit), culprit, own_frame)


def _kind(crash: Crash, culprit: NativeFrame | None) -> Kind:
    # A handler that passes the signal on hides its sender. No fault arises while a thread waits.
    is_waiting = crash.address is None and any(re.match(libraries.WAITS, each.function) for each in crash.native[:1])
    if crash.sender is not None or is_waiting:
        return "sent"
    if crash.signal == SIGBUS:
        file = crash.mapped_file or "/dev/"
        is_on_a_disk = not file.startswith(("/dev/", "/memfd:", "/SYSV", "/anon_"))
        return "shared_memory" if file.startswith("/dev/shm/") else "mapped_file" if is_on_a_disk else "bus_error"
    is_vendors = culprit is not None and libraries.is_gpu_vendors(culprit.library)
    if culprit and not is_vendors and not libraries.is_installed(culprit.library):
        return "own"
    if _imported(crash):
        return "import"
    caller = next((frame for frame in reversed(crash.frames) if not re.search(r"ctypes[/\\]", frame.file)), None)
    is_own_call = caller is not None and is_own(caller.file) and not crash.in_native_thread
    if is_own_call and _is_through_ctypes(crash):
        return "own"
    if not crash.native:
        return "own_line" if is_own_call else "package_line"
    return "vendor" if is_vendors else "package" if culprit else "interpreter"


def _since_python(crash: Crash) -> list[NativeFrame]:
    """Further out is code that only called Python."""
    return list(takewhile(lambda frame: not frame.function.startswith(libraries.RUNS_PYTHON), crash.native))


def _is_plumbing(library: str) -> bool:
    return libraries.is_runtime(library) or libraries.is_interpreter(library)


def _is_through_ctypes(crash: Crash) -> bool:
    native = any(re.search(libraries.CALLS_THROUGH_CTYPES, frame.library) for frame in _since_python(crash))
    return native or any(re.search(r"ctypes[/\\]", frame.file) for frame in crash.frames[-1:])


def _imported(crash: Crash) -> str | None:
    """The installed package that the user's innermost line was importing."""
    below = list(takewhile(lambda frame: not is_own(frame.file), reversed(crash.frames)))
    if not any("importlib._bootstrap" in frame.file for frame in below):
        return None
    paths = [*(frame.library for frame in _since_python(crash)), *(frame.file for frame in below)]
    return next(filter(None, map(libraries.package_of, paths)), None)
