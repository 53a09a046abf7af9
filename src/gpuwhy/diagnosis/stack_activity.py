"""What a process was doing in each sample of its stacks."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from gpuwhy.inside.own_code import is_own
from gpuwhy.knowledge import stack_activities as known
from gpuwhy.knowledge.stack_activities import Activity, Rows
from gpuwhy.model.activity import CallStack, Profile, Stretch
from gpuwhy.model.event_types import Frame

ON_THE_MODEL: tuple[Activity, ...] = ("model", "backward")
WAITS: tuple[Activity, ...] = ("blocked", "serving", "sleeping")
_STRAYS = 0.1  # of an activity's samples, at either end
_OF_A_LINE = 0.25  # a line with less of an activity's samples does not stand for it


class Doing(NamedTuple):
    activity: Activity
    calls: CallStack
    entered_at: CallStack  # the calls down to the one that shows the activity, whatever line that is at
    is_evaluation: bool = False
    is_named_as_start: bool = False  # which a step's own `prepare` or `load` may be too


class Span(NamedTuple):
    """A part of the time that was sampled, from 0 to 1."""

    start: float
    end: float

    @property
    def is_throughout(self) -> bool:
        return self.end - self.start >= 1 - 3 * _STRAYS


class Samples(tuple[Doing, ...]):
    """Those of one thread, in order of time."""

    def of(self, *activities: Activity) -> "Samples":
        return Samples(each for each in self if each.activity in activities)

    def share(self, *activities: Activity) -> float:
        return len(self.of(*activities)) / len(self) if self else 0

    def commonest(self) -> Activity | None:
        return Counter(each.activity for each in self).most_common(1)[0][0] if self else None

    def share_in(self, library_frame: str) -> float:
        return sum(has_frame(each.calls, library_frame) for each in self) / len(self) if self else 0

    def span_of(self, some: "Samples") -> Span:
        """From the first to the last of those, strays aside."""
        wanted = set(some)
        times = [at / len(self) for at, each in enumerate(self) if each in wanted] or [0]
        strays = int(_STRAYS * len(times))
        return Span(times[strays], times[-1 - strays])

    def during(self, span: Span) -> "Samples":
        return Samples(self[round(span.start * len(self)) : round(span.end * len(self))])

    def turns(self, activity: Activity) -> int:
        """How often it came back to that activity."""
        return sum(kind == activity for kind, _ in groupby(each.activity for each in self))

    def laps(self, activity: Activity) -> int:
        """How often it came back to that activity by the very same calls."""
        runs = groupby(each.entered_at if each.activity == activity else () for each in self)
        return max(Counter(calls for calls, _ in runs if calls).values(), default=0)

    def place(self) -> Frame | None:
        """The user's innermost line that stands for these samples."""
        stacks = [[frame for frame in each.calls if is_own(frame.file)] for each in self]
        counts = Counter(frame for stack in stacks for frame in set(stack))
        common = ([frame for frame in stack if counts[frame] >= _OF_A_LINE * len(self)] for stack in stacks)
        innermost = Counter(stack[-1] for stack in common if stack)
        return max(innermost, key=innermost.__getitem__, default=None)


def samples_of(stacks: Iterable[CallStack], source: Mapping[Frame, str]) -> Samples:
    stacks = list(stacks)
    doing = {calls: _doing(calls, source) for calls in set(stacks)}
    return Samples(map(doing.__getitem__, stacks))


def driving_thread(profile: Profile, stretch: Stretch) -> Samples:
    """The main thread, unless that only waits for another to end, or while another runs the model."""
    main = samples_of(profile.threads[0] if profile.threads else (), stretch.source)
    if main.of(*ON_THE_MODEL) or main.share(*WAITS) < 0.9:
        return main
    others = [samples_of(stacks, stretch.source) for stacks in profile.threads[1:]]
    if others and main.share_in(known.JOINS) > 0.5:
        return max(others, key=lambda each: (len(each.of(*ON_THE_MODEL)), bool(each.place()), -each.share(*WAITS)))
    return max([main, *others], key=lambda samples: len(samples.of(*ON_THE_MODEL)))


def has_frame(calls: Sequence[Frame], pattern: str) -> bool:
    return any(_matches(pattern, frame) for frame in calls)


@lru_cache(maxsize=1 << 14)
def _matches(pattern: str, frame: Frame) -> bool:
    in_its_package = re.sub(r".*(?:-packages|/lib/python[\d.]*)(?=/)", "", frame.file)  # many an environment is `torch`
    return not is_own(frame.file) and bool(re.search(pattern, f"{in_its_package}:{frame.function}"))


def _first(rows: Rows, calls: CallStack, start: int = 0) -> tuple[Activity, int] | None:
    places = ((at, frame) for at, frame in enumerate(calls) if at >= start)
    return next(((kind, at) for at, frame in places for kind, pattern in rows if _matches(pattern, frame)), None)


def _is_named(frame: Frame, words: str, unless: str = known.OWN_STEP) -> bool:
    def has(pattern: str) -> bool:
        return bool(re.search(rf"(?i)(?:^|_)(?:{pattern})(?:_|$)", frame.function))

    return has(words) and not has(unless)


def _doing(calls: CallStack, source: Mapping[Frame, str]) -> Doing:
    own = [frame for frame in calls if is_own(frame.file)]
    activity, at = _first(known.ENCLOSING, calls) or _innermost_work(calls, source)
    if activity in ("python", "unexplained", "sleeping", "saving"):
        names = ((kind, frame) for frame in own for kind, words in known.OWN_NAMES if _is_named(frame, words))
        kind, frame = next(names, (activity, calls[at]))
        if activity != "saving" or kind == "saving":  # then all the files of one checkpoint are one save
            activity, at = kind, calls.index(frame)
    is_evaluation = has_frame(calls, known.EVALUATING) or any(
        _is_named(frame, known.OWN_EVALUATION, known.OWN_TRAINING)
        or re.search(known.OWN_EVALUATION_LOOP, source.get(frame, ""))
        for frame in own
    )
    entered_at = (*calls[:at], calls[at]._replace(line=None))
    return Doing(
        activity,
        calls,
        entered_at,
        is_evaluation,
        any(_is_named(each, known.OWN_START, known.OWN_OF_A_STEP) for each in own),
    )


def _innermost_work(calls: CallStack, source: Mapping[Frame, str]) -> tuple[Activity, int]:
    last = len(calls) - 1
    beneath_own = max((at + 1 for at, frame in enumerate(calls) if is_own(frame.file)), default=0)
    if called := _first(known.CALLED, calls, beneath_own):
        return called
    in_forward = has_frame(calls, known.CALLS_A_MODEL)
    if beneath_own > last:
        text = source.get(calls[last], "")
        said = next((kind for kind, pattern in known.OWN_LINES if re.search(pattern, text)), None)
        return said or ("model" if in_forward else "unexplained"), last
    caller = last - 1 if last and _matches(known.POLLS, calls[last]) else last
    if waiting := _first(known.WAITING, calls[: caller + 1], caller):
        return waiting
    if has_frame(calls[beneath_own:], known.FRAMEWORKS):
        return "model", last
    if has_frame(calls[beneath_own:], known.COMPUTES_ON_THE_CPU):
        return "python", last
    return "model" if in_forward else "unexplained", last
