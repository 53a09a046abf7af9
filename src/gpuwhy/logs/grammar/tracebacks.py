"""Python's exceptions in a passage, with their frames, whether the traceback is whole, cut or interleaved."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpuwhy.logs.grammar.lines import level_of
from gpuwhy.logs.grammar.requests import SERVER_FRAMES
from gpuwhy.logs.grammar.work import shows_work
from gpuwhy.logs.passage import Passage
from gpuwhy.logs.signature import NUMBER, Hit, compiled
from gpuwhy.model.event_types import Form, Frame

_FRAME_GAP = 2500  # characters of other text after which a traceback counts as over
_MESSAGE_LINES, _MESSAGE_LENGTH = 30, 4000
_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap", "spawn_main", "_wrap")
_NAME = r"(?:[A-Za-z_]\w{0,60}\.){0,12}_?[A-Z]\w{0,60}"
_DOTTED = r"(?:[A-Za-z_]\w{0,60}\.){0,12}\w{0,60}\Z"
_INTERRUPTS = ("KeyboardInterrupt", "BdbQuit")
# Clean-up at exit, and the threads of logging services.
_BESIDE_THE_JOB = (
    r"^\S+:(?:_run_finalizers|_exit_function|_exitfunc|__del__|_shutdown)\b|:_bootstrap_inner .*[/\\]wandb[/\\]"
)
_CARRIES_ON = (
    r"(?i)(?:.{0,200}\. |(?:\S+ ){0,8})(?:retrying|will retry|skipping|falling back|trying again|continuing"
    r"|halving|reducing (?:the )?batch)"
)
_LOGURU = r"(?:^|\| )[\w.]+:[\w<>]+:\d+ - |Method (?:Prefill|Decode) encountered an error"  # TGI logs with it
_SHRUGGED_OFF = r"(?i:Exception ignored|--- Logging error|Error in atexit|Exception in callback|was never retrieved)"


class Mark(NamedTuple):
    """A part of a traceback: its heading, a frame, an exception's name, or the sentence that joins two."""

    offset: int
    kind: str
    name: str = ""
    frame: Frame | None = None


class Raised(NamedTuple):
    name: str  # empty when the traceback is cut off before it
    body_start: int  # of the traceback; the message's own start if there is none
    start: int
    end: int  # of the message
    frames: tuple[Frame, ...]
    form: Form
    chain: int  # shared by exceptions that one traceback prints together


class _Open:
    def __init__(self, offset: int, headed: bool) -> None:
        self.start = self.last = offset
        self.headed = headed
        self.frames: list[Frame] = []


def _heading(hit: Hit) -> Mark:
    """Paddle raises a bare MemoryError or OSError, and puts the real error below a C++ traceback."""
    return Mark(hit.start, "joint" if hit.before(4) == "C++ " else "heading")


def _frame(hit: Hit) -> Mark:
    if "cell" in hit.groups:
        return Mark(hit.start, "frame", frame=Frame(f"In[{hit.groups['cell']}]", hit.number("line"), "<module>"))
    return Mark(hit.start, "frame", frame=Frame(hit.groups["file"], hit.number("line"), hit.groups.get("function", "")))


def _bare_frame(hit: Hit) -> Mark | None:
    """`/path/x.py in f(a)` of an old IPython, and `/path/x.py:12 in f` of rich."""
    path = hit.line_before()
    if " " in path or not path:
        return None
    return Mark(hit.start - len(path), "frame", frame=Frame(path + ".py", hit.number("line"), hit.groups["function"]))


def _exception(hit: Hit) -> Mark | None:
    passage = hit.passage
    if not compiled(r": |:$| ?\(see above|\(\w+Error\): ").match(hit.after(40)) and not passage.ends_line(hit.end):
        return None
    piece_start = passage.starts[passage.piece_at(hit.start)]
    lead = passage.flat[max(hit.start - 160, piece_start if piece_start < hit.start else 0) : hit.start]
    stem = compiled(_DOTTED).match(lead, compiled(r".*[^\w.]|").match(lead).end())  # type: ignore[union-attr]
    name = (stem[0] if stem and not passage.starts_line(hit.start) else "") + passage.flat[hit.start : hit.end]
    if compiled(r"\b(?:except|raise) \(?[\w.]*$").search(lead):  # in the source that a traceback shows
        return None
    last = name.rpartition(".")[2].lstrip("_")
    is_name = last[:1].isupper() and name not in ("Error", "Interrupt") and not last.isupper()
    start = hit.end - len(name)
    bare = passage.flat[hit.end : hit.end + 1] != ":"
    if name == "Exception" and (bare or not passage.starts_line(start)):
        return None
    placed = not bare or passage.starts_line(start) or name in ("KeyboardInterrupt", "MemoryError")
    return Mark(start, "exception", name) if is_name and placed else None


# By literal: what must follow it, and how it is read.
MARKS: dict[str, tuple[str, Callable[[Hit], Mark | None]]] = {
    "Traceback (most recent call last)": ("", _heading),
    "During handling of the above exception": ("", lambda hit: Mark(hit.start, "joint")),
    "was the direct cause of the following": ("", lambda hit: Mark(hit.start, "joint")),
    'File "': (rf'(?P<file>[^"]{{1,400}})", line (?P<line>{NUMBER})(?:, in (?P<function>\S+)|(?!\d| in ))', _frame),
    "File ": (rf'(?P<file>[^\s"]{{1,400}}):(?P<line>{NUMBER}), in (?P<function>[\w.<>]+)', _frame),
    "Cell In": (rf" ?\[(?P<cell>{NUMBER})\], line (?P<line>{NUMBER})", _frame),
    ".py": (rf"(?::(?P<line>{NUMBER}))? in (?P<function>[\w<>]+)", _bare_frame),
    **dict.fromkeys(("Error", "Exception", "Interrupt", "BdbQuit", "BadZipFile"), ("", _exception)),
}
LEADING = ("Traceback (most recent call last)", "Error: ", "Exception: ", "KeyboardInterrupt")  # in a long log


def find_exceptions(passage: Passage, marks: Iterable[Mark]) -> list[Raised]:
    found: list[Raised] = []
    pending: dict[str, _Open] = {}
    latest: dict[str, int] = {}  # each stream's last exception, by position in `found`
    chained: set[str] = set()

    def close(stream: str, mark: Mark | None, limit: int) -> None:
        traceback = pending.pop(stream, None)
        if traceback and (mark is None or mark.offset - traceback.last > 300):
            unusual = _unusual_exception(passage, traceback, stream, mark.offset if mark else limit)
            if unusual or mark is None or (mark.offset - traceback.last > _FRAME_GAP and not stream):
                add(stream, traceback, unusual or Mark(traceback.last, "exception"))
                traceback = None
        if mark:
            add(stream, traceback, mark)

    def add(stream: str, traceback: _Open | None, mark: Mark) -> None:
        if not mark.name and not (traceback and traceback.headed):
            return
        if traceback is None and stream in latest and mark.offset < found[latest[stream]].end:
            last, piece = found[latest[stream]], passage.piece_at(mark.offset)
            if last.frames or last.name != mark.name or passage.piece_at(last.start) == piece:
                return  # named in the message of the last one
            found[latest[stream]] = last._replace(end=passage.piece_end(piece - 1))  # it is logged again
        if traceback is None and not _stands_alone(passage, mark):
            return
        chain = found[latest[stream]].chain if stream in chained and stream in latest else len(found)
        chained.discard(stream)
        latest[stream] = len(found)
        frames = tuple(traceback.frames[-60:]) if traceback else ()
        start = traceback.start if traceback else mark.offset
        end = _message_end(passage, mark.offset, stream)
        found.append(Raised(mark.name, start, mark.offset, end, frames, _form(passage, traceback, mark), chain))

    for mark in sorted(marks, key=lambda mark: mark.offset):
        stream = passage.stream(passage.piece_at(mark.offset))
        above = passage.stream(max(passage.piece_at(mark.offset) - 1, 0))
        if mark.frame and not stream and "" not in pending and above in pending and not pending[above].frames:
            pending[""] = pending.pop(above)  # a logger labels only the heading
        traceback = pending.get(stream)
        if mark.kind == "exception":
            close(stream, mark, mark.offset)
            continue
        if mark.frame and traceback and (stream or mark.offset - traceback.last <= _FRAME_GAP):
            traceback.frames.append(mark.frame)
            traceback.last = mark.offset
            continue
        close(stream, None, mark.offset)
        if stream in latest and found[latest[stream]].end > mark.offset:
            last = found[latest[stream]]
            # "Caught KeyError in DataLoader worker. Original Traceback": the inner one is the news.
            if passage.flat[last.start : mark.offset].endswith(("Original ", ": ")):
                chained.add(stream)
            found[latest[stream]] = last._replace(end=mark.offset)
        if mark.kind == "joint":
            chained.add(stream)
        else:
            pending[stream] = _Open(mark.offset, mark.kind == "heading")
            pending[stream].frames += [mark.frame] if mark.frame else []
    for stream in list(pending):
        close(stream, None, len(passage.flat))
    return _as_their_chains_end(found)


def _as_their_chains_end(found: list[Raised]) -> list[Raised]:
    """An exception that led to an uncaught one was fatal too, and all that follows from Ctrl-C is Ctrl-C."""
    forms: dict[int, Form] = {}
    for form in ("request", "uncaught", "aside", "interrupt"):
        forms |= {raised.chain: raised.form for raised in found if raised.form == form}
    return [raised._replace(form=forms.get(raised.chain, raised.form)) for raised in found]


def _unusual_exception(passage: Passage, traceback: _Open, stream: str, limit: int) -> Mark | None:
    """An exception whose name does not end in Error, such as `_queue.Empty`: it starts a line after the last frame."""
    first = passage.piece_at(traceback.last) + 1
    for piece in range(first, min(first + 6, len(passage.texts))):
        match = compiled(rf"({_NAME}|(?:\w+\.)+\w+(?=: ))(?::|$)").match(passage.texts[piece])
        is_next = passage.starts[piece] < limit and passage.stream(piece) == stream
        if match and is_next and compiled(r"[a-z][A-Z]|\.|^Exception$").search(match[1]):
            return Mark(passage.starts[piece], "exception", match[1])
    end = min(passage.piece_end(first - 1), traceback.last + 600, limit)
    inline = compiled(r" ((?:\w{1,60}\.){1,12}[A-Z]\w{1,60}): ").search(passage.flat, traceback.last, end)
    return Mark(inline.start(1), "exception", inline[1]) if inline else None  # where newlines were lost


def _stands_alone(passage: Passage, mark: Mark) -> bool:
    """Whether a name with no traceback is an exception being reported, and not a metric or a part of a sentence."""
    end = mark.offset + len(mark.name)
    if (
        compiled(r": [-+]?\d[\d.e+-]*(?:[ ,]|$)(?!: |[a-z]{3,} [a-z])").match(passage.flat, end, end + 40)
        and "Key" not in mark.name
    ):
        return False
    if passage.starts_line(mark.offset):
        return True
    before = passage.flat[max(mark.offset - 30, 0) : mark.offset]
    return passage.flat[end : end + 1] in ": " and not compiled(
        r"(?:except|raise|class|after|Caught) $|[('\"=]$"
    ).search(before)


def _form(passage: Passage, traceback: _Open | None, mark: Mark) -> Form:
    if mark.name.rpartition(".")[2] in _INTERRUPTS:
        return "interrupt"
    start = traceback.start if traceback else mark.offset
    piece, starts_line = passage.piece_at(start), passage.starts_line(start)
    lead = passage.flat[max(start - 240, passage.starts[max(piece - 2, 0)]) : start]
    outermost = " ".join(f"{frame.file}:{frame.function}" for frame in traceback.frames[:3]) if traceback else ""
    if compiled(_SHRUGGED_OFF).search(lead) or compiled(_BESIDE_THE_JOB).search(outermost):
        return "aside"
    level, after = passage.origin(piece).level, passage.piece_at(mark.offset) + 1
    carries_on = any(compiled(_CARRIES_ON).match(text) for text in passage.texts[after : after + 3])
    above = passage.texts[piece - 1] if piece else ""
    if not traceback and compiled(r"Warning: .*:$").search(above, 0, 600):
        return "warning"
    if traceback and compiled(_LOGURU).search(above, 0, 120):
        return "raised"  # it prints the frames above the `try` too
    if traceback and _reached_the_top(traceback, "" if starts_line else lead) and not (starts_line and level):
        return "raised" if carries_on else "uncaught"  # a `try` at the top of a script prints the same frames
    if traceback and (carries_on or ". Falling back" in passage.texts[after - 1]):
        return "warning"
    if "Error executing job with overrides" in lead:  # Hydra trims the frames of an uncaught one
        return "uncaught"
    if compiled(SERVER_FRAMES).search(outermost):
        return "request"
    if not starts_line:
        level = level_of(passage, piece)
    elif traceback and piece and level is None:  # a logger may print its level only on the line above
        level = "W" if level_of(passage, piece - 1) == "W" and passage.origin(piece - 1).level else None
    return "warning" if level == "W" or (level == "I" and (starts_line or not traceback)) else "raised"


def _reached_the_top(traceback: _Open, same_line: str) -> bool:
    """A traceback that somebody caught starts at the `try`; an uncaught one, at the program's entry."""
    if compiled(r"(?:Error|Exception|Interrupt|Exit) ?$").search(same_line[-12:]):  # IPython names it in the heading
        return True
    outermost = traceback.frames[0] if traceback.frames else Frame("", None, "")
    if "-packages" in outermost.file and not outermost.file.endswith("__main__.py"):
        return outermost.function in _ENTRY_POINTS[1:]  # a library's own module caught it, as it was imported
    return outermost.function in _ENTRY_POINTS or "(" in outermost.function  # a web page swallows <module> as a tag


def _message_end(passage: Passage, start: int, stream: str) -> int:
    """A message runs over some lines, until something else is logged."""
    first = last = passage.piece_at(start)
    level, lines = passage.origin(first).level, 0
    for piece in range(first + 1, len(passage.texts)):
        text = passage.texts[piece]
        lines += piece not in passage.glued
        if lines > _MESSAGE_LINES or passage.starts[piece] - start > _MESSAGE_LENGTH:
            break
        if passage.stream(piece) not in (stream, "") or passage.origin(piece).level not in (level, None):
            break
        if compiled(r"Warning:|^(?:srun|slurmstepd|wandb|terminate called|\+-{9})").search(text, 0, 240):
            break
        if piece not in passage.glued and shows_work(text) and "frame #" not in text:
            break
        last = piece
    return min(passage.piece_end(last), start + _MESSAGE_LENGTH)
