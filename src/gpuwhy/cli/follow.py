"""`gpuwhy explain --follow`: report each new fault of logs that are still being written."""

import argparse
import gc
import os
import select
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuwhy.cli.output import format_of
from gpuwhy.model.errors import UserError
from gpuwhy.report.plain import printable
from gpuwhy.report.text import wants_colour, width_of
from gpuwhy.running.follow_pages import JsonPages, TextPages
from gpuwhy.running.following import Following

_ALONE = {"each": "--each", "list": "--list", "live": "--live", "pid": "--pid", "seconds": "--for"}
_STOPS = (signal.SIGINT, signal.SIGTERM)
_PYTHONS_GC_THRESHOLD = 700


def main(options: argparse.Namespace) -> int:
    paths = _checked_paths(options)
    gc.set_threshold(_PYTHONS_GC_THRESHOLD)  # `explain` puts off collecting, since it is soon done
    stops: list[int] = []
    following = Following(paths, lambda: bool(stops))
    pages: JsonPages | TextPages = JsonPages(following.names)
    if format_of(options) == "text":
        look = () if options.output else (width_of(sys.stdout), wants_colour(sys.stdout))
        pages = TextPages(following.names, *look)
    with _writer(options.output) as write, _noting_signals(stops):
        if sys.stderr and sys.stderr.isatty():
            _say(f"following {', '.join(following.names)}; Ctrl-C ends it with a summary")
        for news in following:
            if isinstance(news, str):
                _say(news)
            elif news:
                write(pages.of(news))
            elif not options.output and _has_no_reader():
                raise BrokenPipeError
        write(pages.summary(following.folds, following.lines_read))
    return 128 + stops[0] if stops else 0


def _checked_paths(options: argparse.Namespace) -> list[str]:
    if flag := next((flag for name, flag in _ALONE.items() if getattr(options, name, None)), None):
        raise UserError(f"--follow does not go with {flag}")
    if format_of(options) not in ("text", "json"):
        raise UserError(f"--follow prints text or JSON; for {format_of(options)}, explain the log without it")
    if not (options.output or sys.stdout):
        raise UserError("standard output is closed; give -o FILE")
    paths: list[str] = options.paths or ["-"]
    if "-" in paths and (sys.stdin is None or stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)):
        raise UserError("--follow needs a log: name a file, or pipe one in, as from `kubectl logs -f`")
    written = options.output or sys.stdout.fileno()
    for path in filter(os.path.isfile, paths):
        if os.path.isfile(written) and os.path.samefile(written, path):
            raise UserError(f"the reports would be written into {path}, which is being followed; give another name")
    return paths


@contextmanager
def _writer(path: str | None) -> Iterator[Callable[[str], None]]:
    """Unbuffered, so that a reader sees each report at once, and nothing is left to fail again at the exit."""
    encoding = "utf-8" if path else sys.stdout.encoding
    try:
        with open(path or sys.stdout.fileno(), "wb", buffering=0, closefd=bool(path)) as file:

            def write(page: str) -> None:
                data = page.encode(encoding, "backslashreplace")
                while data:
                    data = data[file.write(data) :]

            yield write
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {path or 'the report'}: {error.strerror}") from error


@contextmanager
def _noting_signals(stops: list[int]) -> Iterator[None]:
    """The first signal ends it with a summary, and a second at once."""

    def note(number: int, _frame: object) -> None:
        stops.append(number)
        signal.signal(number, signal.SIG_DFL)

    earlier = [signal.signal(number, note) for number in _STOPS]
    try:
        yield
    finally:
        for number, handler in zip(_STOPS, earlier, strict=True):
            signal.signal(number, handler)


def _has_no_reader() -> bool:
    """After `| head`, a quiet log would otherwise be followed for ever."""
    if sys.platform == "win32":
        return False
    output = select.poll()
    output.register(sys.stdout.fileno(), select.POLLERR)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))


def _say(sentence: str) -> None:
    if sys.stderr:
        print(f"gpuwhy: {printable(sentence)}", file=sys.stderr, flush=True)
