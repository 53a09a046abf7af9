"""How the tasks of one launch tell one another, through their shared folder, that they print, move or stand still.

No clocks are compared: a task only notices that a mark has changed. While the job is healthy, a look costs one small
read, and at most one write, however many tasks there are.
"""

import contextlib
import os
import time
from typing import Literal, get_args

from gpuwhy.record.file_names import WATCH_PREFIX

# busy: it stands still, with signs of work. settling: those signs are fading. blind: some stack cannot be read.
State = Literal["moving", "still", "busy", "settling", "blind"]


class Board:
    def __init__(self, parent: str, launch: str | None, task: str) -> None:
        """`task` is the name of this task's record folder."""
        self._folder = os.path.join(parent, WATCH_PREFIX + (launch or "all"))
        self._task = task
        self._state: State = "moving"
        self._silence: str | None = None
        self._marks: dict[str, tuple[str, float]] = {}
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._put(f"moving.{task}", "")
        self.mark("printed")

    def mark(self, event: Literal["printed", "moved"]) -> None:
        self._put(event, os.urandom(8).hex())

    def seconds_since(self, event: Literal["printed", "moved"]) -> float:
        """Since this task first saw the present mark."""
        token = ""
        # Opening it, unlike a stat, gets past NFS's cache.
        with contextlib.suppress(FileNotFoundError), open(os.path.join(self._folder, event)) as file:
            token = file.read()
        if event not in self._marks or self._marks[event][0] != token:
            self._marks[event] = token, time.monotonic()
        return time.monotonic() - self._marks[event][1]

    def set_state(self, state: State) -> None:
        if state != self._state:
            os.rename(*(os.path.join(self._folder, f"{each}.{self._task}") for each in (self._state, state)))
            self._state = state

    def states(self) -> dict[str, str]:
        """Of every task that has ever joined, by the name of its record folder."""
        parts = (name.partition(".") for name in os.listdir(self._folder))
        return {task: state for state, _, task in parts if state in get_args(State)}

    def enter_silence(self) -> None:
        """Claims are about this silence from now on, even once it has been broken."""
        self._silence = self._marks["printed"][0][:16]

    def claim(self, turn: str) -> bool:
        """True for the first task that asks, in this silence."""
        path = os.path.join(self._folder, f"{turn}-{self._silence}")
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
        return True

    def is_claimed(self, turn: str) -> bool:
        return self._silence is not None and f"{turn}-{self._silence}" in os.listdir(self._folder)

    def _put(self, name: str, text: str) -> None:
        """In place: replacing a file gives other machines stale handles."""
        descriptor = os.open(os.path.join(self._folder, name), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w") as file:
            file.write(text)
