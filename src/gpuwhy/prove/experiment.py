"""What an experiment is: one change, when it applies, and what each outcome means.

A definition is a function from the case to its experiments, or to why one cannot be made here.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpuwhy.model.findings import Step, Unchecked
from gpuwhy.prove.case import Case, Reading
from gpuwhy.prove.trial import Change, Trial


class Experiment(NamedTuple):
    change: Change
    causes: tuple[str, ...]  # it is tried while one of these is suspected, and a pass fits each of them
    relieves: tuple[str, ...] = ()  # a pass fits these too, if anything else points at them
    refutes: tuple[str, ...] = ()  # ruled out if the job fails as before
    read: Callable[[Case, Trial], Reading | None] | None = None  # what else a failing run shows
    cures: bool = True  # False for one that only looks: its pass means nothing
    leaves_the_gpu: bool = False  # so that a pass is to be expected
    moves_memory: bool = False  # it lays memory out differently, which can hide a stray write
    slowdown: float = 1  # of the job, at worst
    promise: float = 1  # above 1 where the facts invite it, below where they do not
    meaning: str = ""  # of a pass that leaves one cause; the cause's title if empty
    advice: Step | None = None  # how to keep the cure, if not by the command line


Definition = Callable[[Case], Iterator[Experiment | Unchecked]]
