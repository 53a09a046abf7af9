"""What the hook wrote into a record, as facts."""

import contextlib
import os
import re
from importlib import import_module

from gpuwhy.model.errors import InputError
from gpuwhy.model.facts import Fact, Look
from gpuwhy.model.findings import Evidence, Unchecked
from gpuwhy.model.loss_streak import LossStreak
from gpuwhy.record.file_names import INSIDE_FOLDER
from gpuwhy.record.load import load_file

# By a file's kind: its shape in gpuwhy.model, imported only for a record that has such a file.
_SHAPES = {
    "memory": ("census", "Census"),
    "index": ("bad_values", "BadIndex"),
    "numeric": ("bad_values", "BadNumber"),
    "checks": ("bad_values", "ChecksMade"),
    "peak": ("sizes", "Peak"),
}


def inside_facts(record_folder: str) -> list[Fact]:
    folder = os.path.join(record_folder, INSIDE_FOLDER)
    facts: list[Fact] = []
    for name in _names_in(folder):
        path, named = os.path.join(folder, name), re.fullmatch(r"([a-z]+)\.\d+\.json", name)
        if named and named[1] in _SHAPES:
            module, shape = _SHAPES[named[1]]
            try:
                seen = load_file(getattr(import_module(f"gpuwhy.model.{module}"), shape), path)
                facts.append(Look(Evidence(path, None, ""), seen))
            except InputError as error:
                facts.append(Unchecked("what the hook saw inside the job", str(error)))
        elif re.fullmatch(r"crash(?:\.\d\d?)?\.txt", name):
            from gpuwhy.record.crash_files import crash_facts

            facts += crash_facts(path)
    return facts


def loss_streaks(record_folder: str) -> list[LossStreak]:
    """They are no facts: `run` weighs them against the output, and keeps its warning in the record."""
    folder, streaks = os.path.join(record_folder, INSIDE_FOLDER), []
    for name in _names_in(folder):
        if re.fullmatch(r"loss\.\d+\.json", name):
            with contextlib.suppress(InputError):  # the hook removes it when the loss comes back
                streaks.append(load_file(LossStreak, os.path.join(folder, name)))
    return streaks


def _names_in(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return sorted(os.listdir(folder), key=lambda name: (len(name), name))  # crash.10 comes after crash.9
    return []
