"""Follows the loss through a log of any length, and says whether it has stayed non-finite to the end."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpuwhy.logs.loss_lines import (
    GRADIENT_NORM,
    LONGEST,
    LossLine,
    epoch_in,
    is_of_training,
    is_spoilt,
    read_line,
    starts_an_evaluation,
    tidied,
)
from gpuwhy.logs.own_words import OWN_HEADING
from gpuwhy.logs.passage import readings
from gpuwhy.logs.signature import compiled
from gpuwhy.model.facts import LossPoint, SpoiltLoss

_SHORT = 64 << 10
_GLANCE, _SAMPLE = 4 << 10, 512  # searched, and parsed, on either side of a long block's last loss
_MOST_BLOCKS_READ_WHOLE, _MOST_NAMES = 16, 64
_FEWEST_READINGS, _FEWEST_UNNUMBERED, _FEWEST_STEPS = 3, 5, 10
# A loss scaler halves its scale at each step that it skips, from 2**32 at most. A norm is often a mean over the steps
# between two lines, and a scaler overflows on purpose every 2,000 steps, so one in each line must be too many for that.
_MOST_SKIPPED_STEPS, _LONGEST_INTERVAL = 40, 100
_STILL_LEARNING = 0.97  # the share of itself to which a loss must fall


class _Reading(NamedTuple):
    number: int  # of its line
    text: str
    line: LossLine


class _Run:
    """Non-finite readings of one name, with no finite one between them."""

    def __init__(self, first: _Reading, before: float | None) -> None:
        self.first, self.last, self.before = first, first, before
        self.count, self.steps = 1, 0
        self.finite_since: dict[str, bool] = {}  # other losses, and whether each is a whole one
        self.losses: list[float] = []  # beside a gradient norm

    def extend(self, reading: _Reading) -> None:
        old, new = self.last.line, reading.line
        is_redrawn = (old.step, old.epoch) == (new.step, new.epoch) and new.step is not None
        self.count += not is_redrawn
        self.steps += max(new.step - old.step, 0) if new.step is not None and old.step is not None else 0
        self.last = reading

    @property
    def has_lasted(self) -> bool:
        first, last = self.first.line, self.last.line
        if self.before is None and first.has_placeholder:
            return False
        if first.epoch != last.epoch or self.steps >= _FEWEST_STEPS:
            return self.count >= _FEWEST_READINGS
        return last.step is None and self.count >= _FEWEST_UNNUMBERED


class LossCourse:
    def __init__(self, name: str, *, hurried: bool = False) -> None:
        """If `hurried`, even a short log is read on only if its last losses are not finite."""
        self._name = name
        self._searched_whole = _GLANCE if hurried else _SHORT
        self._runs: dict[str, _Run] = {}
        self._finite: dict[str, float] = {}
        self._epoch: str | None = None  # from a line of its own, as Keras prints it
        self._is_evaluating = False
        self._passed_over = b""  # the last losses of the blocks that had nothing to tell
        self._has_losses = True  # as far as the block before shows
        self._blocks_read_whole = 0

    def add(self, first_line: int, data: bytes, end: int | None = None) -> None:
        """`data[:end]` is the next whole lines. Of many, the last losses will do unless they show a change."""
        end = len(data) if end is None else end
        last = data.rfind(b"oss", 0 if self._has_losses else max(end - _SHORT, 0), end)
        self._has_losses, at = last >= 0, last if last >= 0 else end
        glance = data[:end] if end <= self._searched_whole else data[max(at - _GLANCE, 0) : min(at + _GLANCE, end)]
        if not self._runs and not _may_hold_non_finite(glance):
            self._passed_over = glance[-2 * _GLANCE :] if self._has_losses else self._passed_over
            return
        self._follow(list(self._readings(0, self._passed_over)))
        self._passed_over = b""
        if end > _SHORT:
            sample = self._sample(first_line, data[:end], at)
            is_changed = any((name in self._runs) == is_finite for each in sample for name, is_finite in _states(each))
            is_settled = not is_changed and (sample or not self._has_losses)
            self._is_evaluating = False  # the lines before and after a sample are not known
            if is_settled or self._blocks_read_whole >= _MOST_BLOCKS_READ_WHOLE:
                self._follow(sample)
                return
            self._blocks_read_whole += 1
        self._follow(list(self._readings(first_line, data[:end])))

    def spoilt(self) -> SpoiltLoss | None:
        lasting = [(name, run) for name, run in self._runs.items() if run.has_lasted]
        found = [(name, run) for name, run in lasting if (_is_stuck if name == GRADIENT_NORM else _is_the_loss)(run)]
        if not found:
            return None
        name, run = min(found, key=lambda each: (each[0] == GRADIENT_NORM, each[1].first.number))
        ends = (run.first.line, run.last.line)
        are_nan = {math.isnan(each.losses.get(name, each.gradient_norm or 0)) for each in ends}
        value = "non-finite" if len(are_nan) > 1 else "NaN" if True in are_nan else "infinite"
        first, last = self._point(run.first), self._point(run.last)
        return SpoiltLoss(first.source, first, last, name == GRADIENT_NORM, value, run.before)

    def _point(self, reading: _Reading) -> LossPoint:
        passage = readings(self._name, reading.number, reading.text.encode(), may_be_wrapped=False)[0]
        at = max(passage.flat.lower().find("loss"), 0)
        process = passage.origin(passage.piece_at(at)).process
        line = reading.line
        return LossPoint(passage.quote(at, at), None if line.counter else line.step, line.counter, line.epoch, process)

    def _sample(self, first_line: int, block: bytes, at: int) -> list[_Reading]:
        start = max(block.rfind(end, 0, max(at - _SAMPLE, 0)) for end in (b"\n", b"\r")) + 1
        start = max(start, at - _SAMPLE - LONGEST)
        return list(self._readings(first_line + block.count(b"\n", 0, start), block[start : at + _SAMPLE]))

    def _readings(self, first_line: int, block: bytes) -> Iterator[_Reading]:
        for number, printed in enumerate(block.decode(errors="replace").split("\n"), first_line):
            for text in compiled(r"[\r\x08]+").split(printed):
                plain = tidied(text)
                if compiled(OWN_HEADING).search(plain):
                    continue
                self._is_evaluating = starts_an_evaluation(plain) or (self._is_evaluating and not is_of_training(plain))
                # A finite loss counts wherever it is: weights that hold NaN give none.
                if (line := read_line(plain)) and not (self._is_evaluating and is_spoilt(line)):
                    yield _Reading(number, text[:LONGEST], line._replace(epoch=line.epoch or self._epoch))
                elif compiled(r"epoch \d+/\d+").fullmatch(plain):
                    self._epoch = epoch_in(plain)

    def _follow(self, found: list[_Reading]) -> None:
        for reading in found:
            line = reading.line
            for name, is_finite in _states(reading):
                value = line.losses.get(name, line.gradient_norm or 0.0)
                if is_finite:
                    self._runs.pop(name, None)
                    self._note_finite(name, value, line)
                elif name in self._runs:
                    self._runs[name].extend(reading)
                elif len(self._runs) < _MOST_NAMES:
                    self._runs[name] = _Run(reading, self._finite.get(name))
            if (norms := self._runs.get(GRADIENT_NORM)) and line.losses and line.gradient_norm is not None:
                norms.losses.append(sum(line.losses.values()))
                del norms.losses[100:-100]

    def _note_finite(self, name: str, value: float, line: LossLine) -> None:
        if not math.isfinite(value):
            return
        if name in self._finite or len(self._finite) < _MOST_NAMES:
            self._finite[name] = value
        for run in self._runs.values() if name != GRADIENT_NORM and value else ():
            if run.count > 1 and len(run.finite_since) < _MOST_NAMES:
                run.finite_since[name] = line.is_whole


def _states(reading: _Reading) -> Iterator[tuple[str, bool]]:
    """Each name in the line, and whether it counts as finite."""
    line = reading.line
    yield from ((name, not is_spoilt(line)) for name in line.losses)
    if line.gradient_norm is not None:
        yield GRADIENT_NORM, math.isfinite(line.gradient_norm)


def _is_the_loss(run: _Run) -> bool:
    """No loss of the same standing has gone on being finite."""
    return not any(is_whole or not run.first.line.is_whole for is_whole in run.finite_since.values())


def _is_stuck(run: _Run) -> bool:
    """For a gradient norm. Trainer logs 0.0 in place of a loss that is not finite."""
    if run.losses and not any(run.losses[1:]):
        return True
    third = max(len(run.losses) // 3, 1)
    is_learning = sum(run.losses[-third:]) < _STILL_LEARNING * sum(run.losses[:third])
    is_every_step = run.count >= _FEWEST_UNNUMBERED and run.steps <= _LONGEST_INTERVAL * (run.count - 1)
    return run.steps >= _MOST_SKIPPED_STEPS and is_every_step and not is_learning


def _may_hold_non_finite(text: bytes) -> bool:
    lowered = text.lower()
    return b"nan" in lowered or b"inf" in lowered.replace(b"info", b"")
