"""Runs `gpuwhy run` as a user would, around small Python jobs."""

import contextlib
import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import time
from pathlib import Path

GPUWHY = [sys.executable, "-m", "gpuwhy"]
PATIENCE = 90
_PRELUDE = f"""\
import os, signal, subprocess, sys, time
sys.path.insert(0, {str(Path(__file__).parent)!r})
from fake_gpu import allocate, await_sample
GIB = 1 << 30
"""


def job(source):
    """The words of a job. Its source can use os, signal, subprocess, sys, time, GIB, allocate and await_sample."""
    return [sys.executable, "-S", "-u", "-c", _PRELUDE + textwrap.dedent(source)]


def command(words, *options):
    return [*GPUWHY, "run", *options, "--", *words]


def run(words, *options, variables=None, **settings):
    settings = {"capture_output": True, "text": True, "timeout": PATIENCE, **settings}
    return subprocess.run(command(words, *options), env=os.environ | (variables or {}), **settings)


@contextlib.contextmanager
def running(words, *options, variables=None, **settings):
    """In a process group of its own, which is killed at the end."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    settings = {**pipes, "text": True, "start_new_session": True, **settings}
    with subprocess.Popen(command(words, *options), env=os.environ | (variables or {}), **settings) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def records(parent=None):
    """The records' folders, oldest first."""
    found = Path(parent or Path(os.environ["XDG_STATE_HOME"], "gpuwhy")).glob("*/record.json")
    return [path.parent for path in sorted(found, key=lambda path: path.stat().st_mtime)]


def last_record():
    return json.loads((records()[-1] / "record.json").read_text())


def explained(*paths):
    words = [*GPUWHY, "explain", "--format", "json", *paths]
    answer = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert answer.returncode == 0, answer.stderr
    return json.loads(answer.stdout)


class Terminal:
    """A program on a pseudo-terminal that is its controlling terminal."""

    def __init__(self, words, variables=None):
        self.master, slave = os.openpty()
        self.resize(24, 80)
        self.process = subprocess.Popen(
            words,
            env=os.environ | {"TERM": "xterm"} | (variables or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        )
        os.close(slave)
        self.shown = b""
        self._matched = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        self.process.kill()
        self.process.wait()

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while (found := self.shown.find(text.encode(), self._matched)) < 0:
            assert self._read(), f"{text!r} is not in {self.shown!r}"
        self._matched = found + len(text)

    def finish(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def _read(self):
        assert select.select([self.master], [], [], PATIENCE)[0], self.shown
        with contextlib.suppress(OSError):
            self.shown += os.read(self.master, 1 << 16)
            return True
        return False
