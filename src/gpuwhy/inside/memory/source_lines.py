"""What the job's source says of a variable: where it is added to or set, and whether that is in a loop.

Lines are matched as text, since parsing them would print the file's warnings a second time.
"""

from __future__ import annotations

import dis
import linecache
import re
import sys
from types import FrameType, ModuleType
from typing import Iterator, NamedTuple, Sequence

from .. import UNNAMED_LIST
from ..objects import attributes, own_frames
from ..own_code import is_own
from .holders import Place

_ADDS = r"(?:\[.*\])?\.(?:append|appendleft|extend|insert|add|update|setdefault|put|push)\(|\[.*\]\s*=(?!=)"
_SUMS = r"(?:\[.*\])?\s*[-+]=|\s*=(?!=).*(?:(?<![\w.]){0}\b\s*[-+*]|[-+*]\s*{0}\b(?![.(])|(?:cat\w*|stack)\(.*\b{0}\b)"
_SETS = r"(?:,[\w, ()*]*)?(?::[^=()]+)?\s*=(?!=)"
_COMPREHENSION = r"\S.* for .* in |\b(?:list|map)\("
_BACKWARD = r"backward\(|autograd\.grad\("
_MOST_FILES = 100


class Line(NamedTuple):
    file: str
    number: int
    adds: bool = False
    carries: bool = False  # it makes the variable from its own last value, and no step starts it afresh

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number)


class Source:
    def __init__(self, frames: Sequence[FrameType], running: int) -> None:
        """The frames from `running` on are those of a model's forward pass, or of an optimizer's step."""
        self._frames = frames
        # The loops of a notebook's kernel, or of a launcher, count no steps.
        self._first = next((at for at, frame in enumerate(frames) if is_own(frame.f_code.co_filename)), 0)
        looping = (at for at in reversed(range(self._first, running)) if _loops_around(_current(frames[at])))
        self.loop = next(looping, None)  # the frame of the innermost loop over steps
        self._own_files: list[str] | None = None

    def line_of(self, place: Place) -> Line | None:
        if place.name == UNNAMED_LIST:
            running = map(_current, reversed(own_frames(self._frames)))
            return next((line._replace(adds=True) for line in running if re.search(_COMPREHENSION, line.text)), None)
        name = re.findall(r"(?:^|\.)(\w+)", place.name)
        if not name:
            return None
        is_local = place.frame is not None and len(name) == 1
        scopes = list(self._scopes(place, is_local))
        prefix = r"(?<![\w.])" if is_local else r"\." if len(name) > 1 else r"\b"
        last, first = re.escape(name[-1]), re.escape(name[0])
        target = rf"(?:\w+\.)?{last}"
        searches = [(True, scopes[: 1 if is_local else None], rf"{prefix}{last}(?:{_SUMS.format(target)})")]
        if place.length or place.name.endswith("]"):
            searches.insert(0, (True, scopes, rf"{prefix}{last}(?:{_ADDS})"))
        if len(name) > 1 and place.frame is not None:  # `predictions.add(logits)` says more than the line inside it
            call = rf"(?<![\w.]){first}\.(?:append|extend|add|update|put|push)\("
            searches.insert(0, (True, [_function_of(self._frames[place.frame])], call))
        sets = rf"^\s*(?:[\w, (.]*\W)?{last}{_SETS}|\bfor [\w, ()]*\b{last}\b[\w, ()]* in "
        for adds, where, pattern in [*searches, (False, scopes, sets)]:
            for file, numbers in where:
                found = _matching(file, numbers, (name[-1], name[0]), pattern)
                if found:
                    line = Line(file, self._nearest(file, found), adds)
                    return line if adds else line._replace(carries=_is_carried(last, line, found, place))
        return None

    def is_of_this_step(self, place: Place, line: Line | None) -> bool:
        if place.frame is None or self.loop is None or place.outlasts_calls:
            return False
        if place.frame != self.loop:
            return place.frame > self.loop
        loops = _loops_around(_current(self._frames[self.loop]))
        return line is not None and (line.number == loops[0] or loops[0] in _loops_around(line))

    def leads_to_backward(self, place: Place, line: Line, may_return: bool) -> bool:
        """Whether the rest of its function makes a loss of the variable, and then calls backward or returns that."""
        if place.frame is None:
            return False
        file, numbers = _function_of(self._frames[place.frame])
        names = set(re.findall(r"\w+", place.name)[-1:])
        for number in range(line.number + 1, numbers.stop if file == line.file else 0):
            text = linecache.getline(file, number)
            target, assigns, value = text.partition("= ")
            if names.isdisjoint(re.findall(r"\w+", value or text)) or re.search(r"\.item\(|\.detach\(|float\(", text):
                continue
            if re.search(_BACKWARD + r"|^\s*return " * may_return, text):
                return True
            names.update(re.findall(r"\w+", target)[-1:] if assigns else ())
        return False

    def awaits_backward(self, running: int) -> bool:
        """Whether the user's code that called the model goes on to a backward pass, in the same turn of its loop."""
        callers = own_frames(self._frames[:running])
        if not callers:
            return False
        here = _current(callers[-1])
        loops = _loops_around(here)
        end = _body_of(Line(here.file, loops[0])).stop if loops else _function_of(callers[-1])[1].stop
        return bool(_matching(here.file, range(here.number, end), ("backward", "grad"), _BACKWARD))

    def counters(self, namespaces: Sequence[dict[str, object]]) -> list[int]:
        """The values of the variables that count the turns of the running loops, the innermost first."""
        found = []
        for frame, namespace in reversed(list(zip(self._frames, namespaces))[self._first :]):
            here = _current(frame)
            for number in _loops_around(here):
                head = re.match(
                    r"\s*for \(?(\w+)\b.* in .*(?:range|enumerate|count)\(|\s*while (\w+) <",
                    Line(here.file, number).text,
                )
                value = namespace.get(head.group(1) or head.group(2)) if head else None
                found += [value] if type(value) is int else []
        return found

    def _scopes(self, place: Place, is_local: bool) -> Iterator[tuple[str, range]]:
        frame = None if place.frame is None else self._frames[place.frame]
        home = attributes(sys.modules.get(place.home or "")).get("__file__")
        files = [home] if type(home) is str else []
        if frame and is_local:
            yield _function_of(frame)
            files = [frame.f_code.co_filename, *_cells()] if is_own(frame.f_code.co_filename) else []
        else:
            files += self._users_files()
        for file in dict.fromkeys(files):
            yield file, _all_lines(file)

    def _users_files(self) -> list[str]:
        if self._own_files is None:
            modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
            files = [
                *(frame.f_code.co_filename for frame in reversed(self._frames)),
                *_cells(),
                *(attributes(module).get("__file__") for module in modules),
            ]
            sources = (each for each in files if type(each) is str and each.endswith((".py", ">")))
            self._own_files = list(dict.fromkeys(each for each in sources if "-packages" not in each and is_own(each)))
        return self._own_files[:_MOST_FILES]

    def _nearest(self, file: str, numbers: list[int]) -> int:
        """One in the loop that is running, or else the last before the line that is."""
        running = [_current(frame) for frame in self._frames if frame.f_code.co_filename == file]
        for here in reversed(running):
            for loop in _loops_around(here)[:1]:
                inside = [number for number in numbers if loop in (number, *_loops_around(Line(file, number)))]
                if inside:
                    return inside[0]
        before = [number for number in numbers if running and number <= running[-1].number]
        return before[-1] if before else numbers[0]


def _is_carried(name: str, line: Line, settings: list[int], place: Place) -> bool:
    """`settings` are all the lines that set it. A model's attribute has one more, where it is first made."""
    if not re.search(rf"\b{name}\b[^=]*=(?!=).*\b{name}\b", line.text):
        return False
    if place.outlasts_calls:
        scope, most = _all_lines(line.file), 2
    else:
        bodies = (_body_of(Line(line.file, loop)) for loop in _loops_around(line))
        steps = (body for body in bodies if _matching(line.file, body, ("backward", "grad"), _BACKWARD))
        scope, most = next(steps, range(0)), 1
    is_detached = _matching(line.file, scope, ("detach", ".data"), rf"\b{name}\b")
    return bool(scope) and not is_detached and sum(number in scope for number in settings) <= most


def _body_of(loop: Line) -> range:
    depth, lines = len(loop.text) - len(loop.text.lstrip()), linecache.getlines(loop.file)
    later = enumerate(lines[loop.number :], loop.number + 1)
    outside = (number for number, text in later if text[: depth + 1].strip()[:1] not in "#)]}")
    return range(loop.number, next(outside, len(lines) + 1))


def _cells() -> list[str]:
    """A notebook's, the latest first. They are in the cache of lines with no time, since they are in no file."""
    entries = reversed(list(linecache.cache.items()))
    return [name for name, entry in entries if len(entry) == 4 and entry[1] is None and is_own(name)][:_MOST_FILES]


def _current(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno or 0)


def _all_lines(file: str) -> range:
    return range(1, len(linecache.getlines(file)) + 1)


def _function_of(frame: FrameType) -> tuple[str, range]:
    code = frame.f_code
    if code.co_name == "<module>":
        return code.co_filename, _all_lines(code.co_filename)
    last = max((line or 0 for _, line in dis.findlinestarts(code)), default=0)
    return code.co_filename, range(code.co_firstlineno, last + 1)


def _matching(file: str, numbers: range, words: Sequence[str], pattern: str) -> list[int]:
    lines = zip(numbers, linecache.getlines(file)[numbers.start - 1 :])
    near = ((number, text) for number, text in lines if words[0] in text or words[1] in text)
    return [number for number, text in near if re.search(pattern, text[:300].partition("#")[0])]


def _loops_around(line: Line) -> list[int]:
    """The first lines of the loops of its function that hold the line, the innermost first."""
    lines = linecache.getlines(line.file)[: line.number]
    loops, depth = [], sys.maxsize
    for number in range(len(lines), 0, -1):
        text = lines[number - 1].lstrip()
        indent = len(lines[number - 1]) - len(text)
        if text[:1] not in "#)]}" and indent < depth:
            if text.startswith(("def ", "async def ", "class ")):
                break
            loops += [number] if text.startswith(("for ", "while ")) else []
            depth = indent
            if not depth:
                break
    return loops
