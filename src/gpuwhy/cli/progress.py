"""The bar that a terminal shows while many files are read."""

import sys
from contextlib import closing
from typing import Any

from gpuwhy.logs.inputs import MANY_FILES


class Bar:
    """It appears only once there is enough to wait for."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._shown: Any = None
        self._folders = 0

    def count_folder(self) -> None:
        self._folders += 1
        if self._folders == MANY_FILES:
            self._open(initial=self._folders, unit="folder", desc="looking")
        elif self._shown is not None:
            self._shown.update()

    def show(self, done: int, total: int) -> None:
        if done == 1 and total >= MANY_FILES:
            self._open(total=total, unit=self._unit, desc="reading")
        if self._shown is not None and total >= MANY_FILES:
            self._shown.update()

    def close(self) -> None:
        if self._shown is not None:
            self._shown.close()

    def _open(self, **settings: Any) -> None:
        if not sys.stderr.isatty():
            return
        from tqdm import tqdm

        self.close()
        tqdm.monitor_interval = 0  # its thread would keep the readers from forking
        self._shown = tqdm(leave=False, **settings)


def progress_bar(unit: str) -> closing[Bar]:
    return closing(Bar(unit))
