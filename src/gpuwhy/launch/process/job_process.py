"""Starts the job, stands in for it while it runs, and ends as it did.

The job stays in gpuwhy's process group and keeps its standard input and controlling terminal. So the terminal's keys
and a shell's job control reach it directly, and gpuwhy passes on only what was sent to itself alone.
"""

import contextlib
import ctypes
import errno
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from gpuwhy.host import processes
from gpuwhy.host.threads import start_thread
from gpuwhy.launch.process.channels import Channel
from gpuwhy.launch.process.helper_shells import CATCHABLE
from gpuwhy.launch.process.signal_probe import Witness

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_THIS_THREAD_ONLY = 0x20000000  # __WNOTHREAD: other threads wait for the processes that they start
_WATCHED = {*CATCHABLE, signal.SIGCHLD}
_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_ENDS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_LAST_SECONDS = 3.0


class JobProcess:
    """From its making on, every signal is held for `wait`."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
        self._ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans stay in sight
        self._witness = Witness(words)
        self.not_the_jobs = set(processes.descendants([os.getpid()]))  # helpers, and what the shell started before
        self.other_helpers: Callable[[], list[int]] = list
        self.interrupted_at: float | None = None
        self._asked_to_stop = False
        self.pid = 0

    def start(self, variables: Mapping[str, str], channels: Mapping[int, Channel]) -> None:
        """Raises OSError if the command cannot be run."""
        self._channels = set(channels.values())
        self.not_the_jobs.update(channel.standby for channel in self._channels)
        ends = {stream: channel.job_end for stream, channel in channels.items()}

        def spawn(words: Sequence[str]) -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                words,
                env=variables,
                stdout=ends.get(1),
                stderr=ends.get(2),
                close_fds=False,  # MPI and make pass descriptors down
                preexec_fn=self._restore_signals,
            )

        try:
            self._process = spawn(self._words)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            self._process = spawn(["/bin/sh", "-c", 'exec "$@"', "sh", *self._words])  # a script with no #! line
        finally:
            for end in set(ends.values()):
                os.close(end)
        self.pid = self._process.pid
        self._early = set(signal.sigpending())  # the job was not there to get them

    def pids(self) -> list[int]:
        """The job's living processes, also those that have lost their parent."""
        return processes.descendants([os.getpid()], {*self.not_the_jobs, self._witness.pid or 0, *self.other_helpers()})

    def wait(self) -> int:
        """The job's status; negative for a signal."""
        while True:
            received = signal.sigwaitinfo(_WATCHED)
            if received.si_signo != signal.SIGCHLD:
                self._relay(received.si_signo, received.si_pid)
            status = self._reap()
            if status is not None:
                self._witness.close()
                if signal.SIGINT in signal.sigpending():
                    self.interrupted_at = time.monotonic()
                return status
            if self._asked_to_stop and (found := processes.status(self.pid)) and found.state == "T":
                self._stop_too()

    def end(self, grace_seconds: float) -> None:
        """Ends all of the job's processes: SIGTERM, and SIGKILL for those that outstay the grace."""
        _send(self.pids(), signal.SIGTERM)
        _send(self.pids(), signal.SIGCONT)
        deadline = time.monotonic() + grace_seconds
        while left := self.pids():
            late = time.monotonic() - deadline
            if late >= 0:
                _send(left, signal.SIGKILL)
            if late >= _LAST_SECONDS:
                return
            time.sleep(0.02)

    def _restore_signals(self) -> None:
        if self._ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _relay(self, number: int, sender: int) -> None:
        if number == signal.SIGINT:
            self.interrupted_at = time.monotonic()
        if number in (*_STOPS, signal.SIGCONT):
            self._asked_to_stop = number != signal.SIGCONT
        # The terminal has told the job of its new size already, but perhaps before that size could be read.
        resized = number in (signal.SIGWINCH, signal.SIGCONT) and [each for each in self._channels if each.resize()]
        if resized:
            _send([pid for pid in self.pids() if _in_our_group(pid)], signal.SIGWINCH)
        arrived = self._witness.also_got(number) and _in_our_group(self.pid) and number not in self._early
        self._early.discard(number)
        if not arrived and sender != self.pid and not (resized and number == signal.SIGWINCH):
            _send([self.pid], number)

    def _reap(self) -> int | None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG | _THIS_THREAD_ONLY))[0]:
                if ended[0] == self.pid:
                    self._process.returncode = os.waitstatus_to_exitcode(ended[1])
        return self._process.returncode

    def _stop_too(self) -> None:
        """A shell sees only gpuwhy, and takes the terminal back when that stops."""
        self._asked_to_stop = False
        if signal.SIGCONT not in signal.sigpending():
            signal.raise_signal(signal.SIGTSTP)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])


def finish_unless_ended(work: Callable[[], None], on_error: Callable[[Exception], object]) -> None:
    """Does `work`, which a hung disk or a stalled reader may hold up. A signal to end leaves it a few seconds."""
    thread = start_thread(work, on_error)
    ends = [number for number in _ENDS if signal.getsignal(number) != signal.SIG_IGN]
    while thread.is_alive():
        thread.join(0.1)
        if thread.is_alive() and signal.sigtimedwait(ends, 0):
            thread.join(_LAST_SECONDS)
            return


def exit_as(status: int) -> NoReturn:
    """Exits with the job's status, or dies of its signal."""
    if status < 0:
        _prctl(_PR_SET_DUMPABLE, 0)  # a core of gpuwhy could overwrite the job's
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)  # which does nothing to PID 1
    with contextlib.suppress(AttributeError, OSError):
        sys.stderr.flush()
    os._exit(status if status >= 0 else 128 - status)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _in_our_group(pid: int) -> bool:
    try:
        return os.getpgid(pid) == os.getpgrp()
    except OSError:
        return False


def _send(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)
