"""A passage to its events, by grammar alone."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gpuwhy.logs.grammar import lines, requests, tracebacks
from gpuwhy.logs.grammar.other_stacks import with_stack
from gpuwhy.logs.grammar.shapes import SHAPES, SIGNALS, Shape
from gpuwhy.logs.grammar.work import outputs, reopenings
from gpuwhy.logs.passage import Passage
from gpuwhy.logs.signature import Hit, compiled, match_around
from gpuwhy.model.event_types import Event, Form, Output, Process
from gpuwhy.model.findings import Evidence

Found = list[tuple[int, str]]  # where each literal ends
_MESSAGE, _STACK = 1500, 6000
_SHORTEST_LEAD = 7  # a shorter literal halves the speed of the scan
_LINES_BEFORE_TROUBLE = 12  # only these can show that the job had been working, or had finished
_RUNS_ON = ("cpp", "rust", "go", "julia", "build", "htcondor")  # their message may be on the lines below
_PYTHON_WARNING = r"[a-z]Warning:"
_REPLICA = r"in replica \d+ on device (\d{1,3})\."
_SOURCE_LINE = r"""(?:(?:-*>|❱) ?)?\d+ |f?["']|.*(?:\b(?:raise|assert|if|except|return)\b|Error\()"""


class Span(NamedTuple):
    """An event, and where its message lies in the passage."""

    event: Event
    start: int
    end: int
    chain: int | None = None  # shared by exceptions that one traceback prints together
    is_last: bool = False
    body_start: int | None = None  # of its traceback


@cache
def shapes_by_anchor() -> dict[str, list[tuple[int, Shape]]]:
    by_anchor: dict[str, list[tuple[int, Shape]]] = {}
    for precedence, shape in enumerate(SHAPES):
        by_anchor.setdefault(shape.anchor, []).append((precedence, shape))
    return by_anchor


def literals(*, leading: bool) -> list[str]:
    """What the grammar looks for; if `leading`, only what is rare enough to stop the scan of a long log."""
    if leading:
        return [
            *tracebacks.LEADING,
            *requests.SIGNS,
            *(shape.anchor for shape in SHAPES if shape.leads and len(shape.anchor) >= _SHORTEST_LEAD),
        ]
    return [*tracebacks.MARKS, *lines.TROUBLE_WORDS, *shapes_by_anchor()]


class Events:
    """`spans` are in order."""

    def __init__(self, passage: Passage, found: Found) -> None:
        self._passage = passage
        self.code: set[int] = set()  # pieces that show source code, or frames
        self._notices: set[int] = set()  # those that speak of trouble at a level that makes them ordinary output
        self._heads: dict[int, Span] = {}
        shaped = dict(self._shaped(found))
        self._add_exceptions(found, shaped)
        for piece, span in shaped.items():
            if piece not in self.code:
                self._heads.setdefault(piece, span)
        self._add_other_stacks()
        self._add_lines(found)
        self._add_reopenings()
        self.spans = [self._heads[piece] for piece in sorted(self._heads)]
        self._covering = {piece: span for span in self.spans for piece in self._pieces(span)}

    def span_at(self, offset: int) -> Span | None:
        return self._covering.get(self._passage.piece_at(offset))

    def may_report(self, piece: int) -> bool:
        """Of a line that is no event: it speaks of trouble at a low level, or may be the rest of the one above."""
        return piece in self._notices or piece - 1 in self._covering

    def outputs(self, after_trouble: bool, apart: set[int]) -> Iterator[tuple[int, Output]]:
        """`apart` are pieces that turned out to report something."""
        warnings = {piece for piece, span in self._heads.items() if span.event.form == "warning"} - apart
        heads = sorted({*self._heads, *apart} - warnings)
        skipped = self.code | {piece for piece, span in self._covering.items() if span.chain is None} - warnings
        bounds = zip([-1, *heads], [*heads, len(self._passage.texts)], strict=True)
        runs = [[piece for piece in range(start + 1, end) if piece not in skipped] for start, end in bounds]
        if not after_trouble:
            runs[0] = runs[0][-_LINES_BEFORE_TROUBLE:]
        return outputs(self._passage, runs, warnings)

    def _pieces(self, span: Span) -> Iterator[int]:
        passage = self._passage
        first = passage.piece_at(span.start)
        stream = passage.stream(first)
        yield first
        for piece in range(first + 1, bisect_left(passage.starts, span.end)):
            if passage.stream(piece) in (stream, ""):
                yield piece

    def _add_exceptions(self, found: Found, shaped: dict[int, Span]) -> None:
        passage, marks = self._passage, []
        for end, literal in found:
            if literal in tracebacks.MARKS:
                then, read = tracebacks.MARKS[literal]
                hit = match_around(passage, end - len(literal), end, then, "")
                if hit and (mark := read(hit)):
                    marks.append(mark)
        framed = {passage.piece_at(mark.offset) for mark in marks if mark.kind != "exception"}
        self.code.update(passage.piece_at(mark.offset) for mark in marks if mark.kind == "joint")
        chains: set[int] = set()
        exceptions = tracebacks.find_exceptions(passage, marks) if marks else []
        bare = exceptions[-1].start if exceptions and exceptions[-1].frames else 0
        self.loose = [mark for mark in marks if mark.frame and mark.offset > bare][-60:]
        for raised in exceptions:
            piece, first = passage.piece_at(raised.start), passage.piece_at(raised.body_start)
            if not raised.frames and lines.is_quoted(passage, raised.start, raised.start):
                continue
            self.code.update(each for each in range(first, piece) if self._shows_code(each, framed))
            event = Event(
                raised.form, passage.quote(raised.start, raised.start + len(raised.name)), "python",
                passage.origin(piece if passage.stream(piece) else first).process, raised.name,
                passage.flat[raised.start : min(raised.end, raised.start + _MESSAGE)], raised.frames,
                chained=raised.chain in chains,
            )  # fmt: skip
            chains.add(raised.chain)
            if piece in shaped and (told := shaped[piece].event).form in ("exit", "uncaught") and raised.name:
                form = "uncaught" if told.form == "uncaught" else event.form  # Java's and Julia's, or a child's end
                event = event._replace(form=form, status=told.status, process=told.process)
            elif event.form == "raised" and any(_is_request(shaped.get(each)) for each in (first - 1, first)):
                event = event._replace(form="request")
            if replica := compiled(_REPLICA).search(passage.flat, max(raised.body_start - 120, 0), raised.end):
                event = event._replace(process=event.process._replace(gpu=int(replica[1])))
            is_brief = event.form in ("aside", "warning", "interrupt") and not passage.texts[piece].endswith(":")
            end = passage.line_end(piece) if is_brief else raised.end
            self._heads.setdefault(piece, Span(event, raised.start, end, raised.chain, False, raised.body_start))

    def _add_other_stacks(self) -> None:
        passage, pieces = self._passage, sorted(self._heads)
        limits = [*(passage.starts[piece] for piece in pieces[1:]), len(passage.flat)]
        for piece, limit in zip(pieces, limits, strict=False):
            span = self._heads[piece]
            if not span.event.frames and span.event.form in ("uncaught", "raised"):
                text = passage.flat[span.start : min(limit, span.start + _STACK)]
                self._heads[piece] = span._replace(event=with_stack(span.event, text))

    def _shows_code(self, piece: int, framed: set[int]) -> bool:
        """Another process may print in the middle of a traceback."""
        text = self._passage.texts[piece]
        return (piece in framed and len(text) < 400) or (piece - 1 in framed and _is_code(text)) or _is_source(text)

    def _shaped(self, found: Found) -> Iterator[tuple[int, Span]]:
        passage, by_anchor = self._passage, shapes_by_anchor()
        hits = [
            (precedence, shape, hit)
            for end, literal in found
            for precedence, shape in by_anchor.get(literal, ())
            if (hit := _match(passage, end, shape))
        ]
        for _, shape, hit in sorted(hits, key=lambda each: -each[0]):
            piece = passage.piece_at(passage.line_start(hit.start))
            if shape.form == "exit" and shape.emitter == "shell" and lines.level_of(passage, piece) == "W":
                continue
            span = self._span(shape.form, shape.emitter, piece, hit.source)
            signal = hit.groups.get("signal")
            number = signal and (int(signal) if signal.isdigit() else SIGNALS.get(signal))
            status = -number if number else int(hit.groups["status"]) if "status" in hit.groups else shape.status
            if shape.form != "exit" or status is not None:
                event = span.event._replace(process=_about(span.event.process, hit), status=status)
                yield piece, span._replace(event=event)

    def _add_lines(self, found: Found) -> None:
        passage, troubled = self._passage, _trouble_words()
        words = {
            passage.piece_at(passage.line_start(end - 1)): end
            for end, each in reversed(found)
            if each in troubled and not _is_in_a_name(passage.flat, end - len(each), end)
        }
        within = {piece for span in self._heads.values() for piece in self._pieces(span)}
        for piece in sorted({*words, *passage.levelled()} - self.code - passage.glued):
            if piece in self._heads or (piece in within and not lines.is_side_log(passage.texts[piece])):
                continue
            form, end = lines.form_of(passage, piece), words.get(piece, passage.starts[piece])
            if form is None or lines.is_quoted(passage, passage.flat.rfind(" ", 0, end - 1) + 1, end):
                continue
            if form == "warning" and lines.level_of(passage, piece) in ("I", "D") and not passage.is_last(piece):
                self._notices.add(piece)
                continue
            span = self._heads[piece] = self._span(form, _emitter(passage, piece, form), piece)
            within.update(self._pieces(span))

    def _add_reopenings(self) -> None:
        """A log that starts over after a fault was launched again. If it did so before, several processes write it."""
        passage = self._passage
        troubles = [piece for piece, span in self._heads.items() if span.event.form in ("uncaught", "stop", "exit")]
        if passage.lines[0] > 3 or not troubles:
            return
        taken = self.code | passage.glued | set(self._heads)
        plain = [piece for piece in range(len(passage.texts)) if piece not in taken and not passage.stream(piece)]
        again = reopenings(passage, plain)
        if again and plain[1] < min(troubles) < again[0]:
            self._heads.update({piece: self._span("launch", "opening", piece) for piece in again})

    def _span(self, form: Form, emitter: str, piece: int, source: Evidence | None = None) -> Span:
        passage = self._passage
        start, end = passage.starts[piece], passage.line_end(piece)
        below = passage.piece_at(end - 1) + 1
        if form == "warning":
            lines_below = _warning_lines(passage, piece, below)
        else:
            lines_below = 3 if emitter in _RUNS_ON or passage.flat[end - 1] == ":" else 0
        for each in range(below, min(below + lines_below, len(passage.texts))):
            if passage.origin(each).level not in (None, passage.origin(piece).level):
                break
            end = passage.line_end(each)
        message = passage.flat[start : min(end, start + _MESSAGE)]
        event = Event(form, source or passage.quote(start, start), emitter, passage.origin(piece).process, "", message)
        return Span(event, start, end, is_last=passage.is_last(piece))


def plain_line(passage: Passage, offset: int) -> Span:
    """A line that the grammar took for ordinary output, as an event."""
    piece = passage.piece_at(passage.line_start(offset))
    is_mild = lines.level_of(passage, piece) or lines.goes_on(passage.line_text(piece))
    form: Form = "warning" if is_mild else "complaint"
    start, end = passage.starts[piece], passage.line_end(piece)
    message = passage.flat[start : min(end, start + _MESSAGE)]
    source, emitter = passage.quote(offset, offset), _emitter(passage, piece, form)
    return Span(Event(form, source, emitter, passage.origin(piece).process, "", message), start, end)


@cache
def _trouble_words() -> frozenset[str]:
    return frozenset(lines.TROUBLE_WORDS)


def _is_in_a_name(text: str, start: int, end: int) -> bool:
    return text[start:end].islower() and (text[start - 1 : start] in ("_", "/") or text[end : end + 1] == "_")


def _emitter(passage: Passage, piece: int, form: Form) -> str:
    text = passage.line_text(piece)
    if form == "aside":
        return "side log"
    quotes_an_error = compiled(r"(?<!['\"\w])\w*[a-z]Error: ").search(text, 0, 260)
    if form == "warning" and (lines.goes_on(text) or quotes_an_error):
        return "fallback"
    if form == "warning" and compiled(_PYTHON_WARNING).search(text, 0, 260):
        return "python"
    return "logger" if lines.level_of(passage, piece) else "log"


def _is_request(span: Span | None) -> bool:
    return span is not None and span.event.form == "request"


def _is_source(text: str) -> bool:
    return bool(compiled(_SOURCE_LINE).match(text, 0, 160))


def _is_code(text: str) -> bool:
    return not compiled(r"\S+:\d+: |\w+ ?[Ee]rror\b|terminate ").match(text)


def _warning_lines(passage: Passage, piece: int, below: int) -> int:
    """Python prints a warning's whole text, and then the line of source that raised it."""
    if not compiled(_PYTHON_WARNING).search(passage.texts[piece], 0, 260):
        return 0
    for count, text in enumerate(passage.texts[below : below + 12], 1):
        if compiled(r"(?:\w+\.)*\w*warn\w*\(").match(text):
            return count
        if compiled(r"Traceback|[\w.]+Error\b|.{0,200}Warning: ").match(text):
            break
    return 2 if passage.texts[piece].endswith(":") else 0


def _match(passage: Passage, end: int, shape: Shape) -> Hit | None:
    start = end - len(shape.anchor)
    if shape.line:
        line_start = passage.line_start(start)
        if not compiled(shape.line).fullmatch(passage.flat, max(line_start, start - 300), start):
            return None
    hit = match_around(passage, start, end, shape.then, shape.before)
    if hit is None or ("alone" in hit.groups and not passage.ends_line(hit.end) and hit.after(1) not in ".)"):
        return None
    return None if shape.form != "post" and lines.is_quoted(passage, hit.start, hit.end) else hit


def _about(process: Process, hit: Hit) -> Process:
    """A launcher's line is about the process that it names."""
    named = {name: int(hit.groups[name]) for name in ("rank", "local_rank", "pid") if name in hit.groups}
    return process._replace(host=hit.groups.get("host", process.host), **named)  # type: ignore[arg-type]
