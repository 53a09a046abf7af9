"""Reads what the hook's crash handler and Python's faulthandler wrote. Any line may be the last, or cut short."""

import os
import re
from collections.abc import Iterator

from gpuwhy.model.crashes import SIGNALS, Crash, NativeFrame
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Fact, Look
from gpuwhy.model.findings import Evidence, Unchecked

_MOST_BYTES = 1 << 20
_MOST_CRASHES, _MOST_FRAMES = 16, 100
_FATAL = "Fatal Python error: "
# A log's lines come joined by spaces.
_THREAD = r"(Current thread|Thread|Stack) (?:0x\w{1,16} (?:\[[^\]]{0,40}\] )?)?\(most recent call first\):"
_FRAME = r'File "([^"\n]{1,600})", line (\d{1,9}|\?\?\?) in (\S{1,200})'
_NO_LIBRARY = Unchecked(
    "the native library that crashed",
    "gpuwhy's crash handler could not be built or loaded; it needs a C compiler (cc) at one launch",
)


def crash_facts(path: str) -> list[Fact]:
    """`crash.N.txt` is one process's, from the compiled handler. `crash.txt` is faulthandler's, for all of them."""
    is_shared = os.path.basename(path) == "crash.txt"
    try:
        text = _read(path, from_the_end=is_shared)
    except OSError as error:
        return [Unchecked("where a process crashed", f"cannot read {path}: {error.strerror}")]
    found = map(from_faulthandler, text.split(_FATAL)[1:][-_MOST_CRASHES:]) if is_shared else [_from_handler(text)]
    looks: list[Fact] = [Look(Evidence(path, None, ""), crash) for crash in found if crash]
    return [*looks, _NO_LIBRARY] if looks and is_shared else looks


def from_faulthandler(text: str) -> Crash | None:
    """`text` is what follows "Fatal Python error: "."""
    signal = next((number for name, number in SIGNALS.items() if text.startswith(name)), None)
    return Crash(signal, *_python_stack(text.partition(_FATAL)[0])) if signal else None


def _read(path: str, *, from_the_end: bool) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - _MOST_BYTES, 0) if from_the_end else 0)
        return file.read(_MOST_BYTES).decode(errors="replace")


def _from_handler(text: str) -> Crash | None:
    native, _, python = text.partition("\npython\n")
    fields = dict(re.findall(r"(?m)^(\w+)\t(.{1,4096})$", native))

    def number(name: str, base: int = 10) -> int | None:
        digits = "[0-9a-f]{1,16}" if base == 16 else "[0-9]{1,9}"
        return int(fields[name], base) if re.fullmatch(digits, fields.get(name, "")) else None

    signal = number("signal")
    if signal is None or signal not in SIGNALS.values():
        return None
    frames = re.findall(r"(?m)^frame\t([^\t\n]{0,4096})\t([0-9a-f]{1,16})\t(\S{0,1000})", native)[:_MOST_FRAMES]
    return Crash(
        signal,
        *_python_stack(python),
        tuple(NativeFrame(library, int(offset, 16), function) for library, offset, function in frames),
        number("pid"),
        number("rank"),
        "loader" in fields,
        number("sender"),
        number("address", 16),
        fields.get("mapped"),
        "overflow" in fields,
    )


def _python_stack(text: str) -> tuple[tuple[Frame, ...], bool]:
    """The frames of the thread that crashed; or else, with True, those of the main thread, which is listed last."""
    parts = re.split(_THREAD, text)[1:]
    threads = list(zip(parts[::2], parts[1::2], strict=True))
    own = next((tuple(_frames(stack)) for label, stack in threads if label != "Thread"), ())
    main = tuple(_frames(threads[-1][1])) if threads and not own else ()
    return (own or main)[::-1], bool(main)


def _frames(stack: str) -> Iterator[Frame]:
    for file, line, function in re.findall(_FRAME, stack)[:_MOST_FRAMES]:
        yield Frame(_unescaped(file), int(line) if line.isdigit() else None, _unescaped(function))


def _unescaped(name: str) -> str:
    """faulthandler writes only ASCII."""
    return re.sub(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U000[0-9a-f]{5})", lambda code: chr(int(code[1][1:], 16)), name)
