"""Passes the job's output on, byte for byte, and gives the record a copy."""

import contextlib
import errno
import fcntl
import os
import select
import termios
import threading
from collections.abc import Callable

from gpuwhy.host.threads import start_thread
from gpuwhy.launch.process.helper_shells import IGNORE_SIGNALS, start_shell
from gpuwhy.launch.process.terminal import PseudoTerminal
from gpuwhy.model.units import KIB

_CHUNK = 256 * KIB
_LONGEST_HELD_LINE = 16 * KIB
# It holds the job's output open, and becomes `cat` unless it is dismissed: so the job can print without gpuwhy.
_STANDBY = f"{IGNORE_SIGNALS}; read dismissed <&2 || exec cat 2>/dev/null"


class Channel:
    """One way out: a pipe, or a pseudo-terminal if the way leads to a terminal."""

    def __init__(self, destination: int, copy: Callable[[bytes], None], whole_lines: bool) -> None:
        self._destination, self._copy, self._whole_lines = destination, copy, whole_lines
        self._held = b""
        self.lost_reader = False
        self.write_error: OSError | None = None
        self.ends_mid_line = False
        self._open = threading.Lock()
        self._terminal = PseudoTerminal(destination) if os.isatty(destination) else None
        if self._terminal:
            self._source, self.job_end = self._terminal.our_end, self._terminal.job_end
        else:
            self._source, self.job_end = os.pipe()
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._source, fcntl.F_SETPIPE_SZ, _CHUNK)
        self.identity = identity_of(self.job_end)
        lifeline, self._lifeline = os.pipe()
        self.standby = 0
        with contextlib.suppress(OSError):  # some images have no shell
            self.standby = start_shell(_STANDBY, {0: self._source, 1: destination, 2: lifeline})
        os.close(lifeline)
        self._ended, self._end = os.pipe()
        self._thread = start_thread(self._pump)

    def resize(self) -> bool:
        """True if the size had changed."""
        with self._open:
            return self._terminal is not None and self._terminal.resize()

    def drain(self) -> None:
        """Passes on what the job wrote before it ended. Children that print later are left to the standby."""
        os.close(self._end)
        self._thread.join()

    def _pump(self) -> None:
        needs_standby = True
        try:
            needs_standby = self._pass_on()
        finally:
            with contextlib.suppress(OSError):
                if not needs_standby:
                    os.write(self._lifeline, b"\n")
            os.close(self._lifeline)
            with self._open:
                os.close(self._source)
                self._terminal = None
            if self._held:
                self._copy(self._held)

    def _pass_on(self) -> bool:
        """False once nothing more can come, or go."""
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        poll.register(self._ended, select.POLLIN)
        allowance = 2 * _CHUNK  # after the job's end: more than can have been on its way
        while allowance > 0:
            ready = dict(poll.poll(self._terminal.patience_milliseconds if self._terminal else None))
            if self._terminal:
                self._terminal.pass_modes()
                if not ready:
                    self._terminal.pass_keys()
            if self._source not in ready:
                # The job may have written between the poll's look at one file and its look at the other.
                if ready and self._source not in dict(poll.poll(0)):
                    break
                continue
            try:
                data = os.read(self._source, _CHUNK)
            except OSError:  # how a pseudo-terminal ends
                return False
            if not data:
                return False
            self._write(data)
            self._record(data)
            if self.lost_reader:  # now the job meets the broken pipe, as it would have without gpuwhy
                return False
            if self._ended in ready:
                allowance -= len(data)
        return True

    def _write(self, data: bytes) -> None:
        self.ends_mid_line = not data.endswith(b"\n")
        while data:
            try:
                data = data[os.write(self._destination, data) :]
            except BlockingIOError:
                select.select([], [self._destination], [])
            except OSError as error:
                if error.errno in (errno.EPIPE, errno.ECONNRESET) or self._terminal:
                    self.lost_reader = True
                else:
                    self.write_error = error
                return

    def _record(self, data: bytes) -> None:
        if self._whole_lines:  # or the other channel's lines would land in the middle of this one's
            data = self._held + data
            start = max(0, len(data) - _LONGEST_HELD_LINE)
            cut = data.rfind(b"\n", start) + 1 or data.rfind(b"\r", start) + 1 or (len(data) if start else 0)
            data, self._held = data[:cut], data[cut:]
        try:
            self._copy(data)
        except Exception:  # the record's loss, and no reason to stop the output
            self._copy = lambda _: None


def identity_of(descriptor: int) -> str:
    """The same in every process that has this pipe, terminal or file open."""
    status = os.fstat(descriptor)
    return f"{status.st_dev}:{status.st_ino}"


def open_channels(copy: Callable[[bytes], None]) -> dict[int, Channel]:
    """By the job's descriptor. Two that lead to one place share a channel, which keeps their lines in order.

    A stream for which no channel can be made is left out, and the job then writes to it directly.
    """
    streams = [stream for stream in (1, 2) if os.get_inheritable(stream)]
    shared = len(streams) == 2 and os.path.sameopenfile(1, 2)
    channels: dict[int, Channel] = {}
    for stream in streams:
        with contextlib.suppress(OSError, termios.error, RuntimeError):
            channels[stream] = channels[1] if shared and channels else Channel(stream, copy, whole_lines=not shared)
    return channels
