"""Lets the job read its own files as if a line of them had been edited. No file is written, nor any bytecode."""

from __future__ import annotations

import builtins
import io
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from .guard import shielded
from .imports import after_import

made: set[str] = set()  # the files whose edits have reached this process
_edits: dict[str, list[dict[str, Any]]] = {}  # by real path; each as prove.fitting.alteration writes it
_plain_open = io.open


def arm(edits: list[dict[str, Any]]) -> None:
    for edit in edits:
        _edits.setdefault(edit["file"], []).append(edit)
    if not edits:
        return
    _edit_imports()
    after_import("runpy", lambda runpy: setattr(runpy, "compile", _compile))  # which reads a spawned child's script
    sys.settrace(_at_the_start)
    if not all(edit["file"].endswith(".py") or edit["flag"] for edit in edits):
        builtins.open = io.open = _Open()


def _edited(path: object) -> bytes | None:
    """None for any other file, and for one that has changed since prove read it."""
    with shielded:
        real = os.path.realpath(os.fsdecode(path)) if isinstance(path, (str, bytes, os.PathLike)) else ""
        if real in _edits:
            with _plain_open(real, "rb") as file:
                lines = file.read().splitlines(True)
            for edit in sorted(_edits[real], key=lambda each: (-each["column"], not each["old"])):
                line, at, old = lines[edit["line"] - 1], edit["column"], edit["old"].encode()
                if line[at : at + len(old)] != old:
                    return None
                lines[edit["line"] - 1] = line[:at] + edit["new"].encode() + line[at + len(old) :]
            made.add(real)
            return b"".join(lines)
    return None


def _compile(source: Any, path: str, mode: str) -> Any:
    return compile(_edited(path) or source, path, mode, dont_inherit=True)


def _edit_imports() -> None:
    plain = SourceFileLoader.get_code

    def get_code(loader: Any, name: str) -> CodeType | None:
        source = _edited(loader.path)
        return _compile(source, loader.path, "exec") if source else plain(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]


def _at_the_start(frame: FrameType, event: str, argument: object) -> None:
    """Python reads a script with no hook, so the edited one is run in its place, before its first line."""
    if frame.f_globals.get("__name__") != "__main__":
        return
    sys.settrace(None)
    with shielded:
        _edit_arguments()
    source = _edited(frame.f_code.co_filename) if frame.f_back is None else None
    if source:
        sys.call_tracing(exec, (_compile(source, frame.f_code.co_filename, "exec"), frame.f_globals))
        raise SystemExit


def _edit_arguments() -> None:
    """For a flag that a shell script gives: the shell has read that file, and we have only its result."""
    for path, edits in _edits.items():
        for edit in (each for each in edits if each["flag"]):
            flag, old, new = edit["flag"], edit["old"], edit["new"]
            for at, word in enumerate(sys.argv):
                if word == flag + "=" + old or (word == old and sys.argv[at - 1] == flag):
                    sys.argv[at] = word[: -len(old)] + new
                    made.add(path)


class _Open:
    """Not a function, since a class that has `open` as an attribute would make a method of one."""

    def __call__(self, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        content = _edited(file) if set(mode) <= set("rbt") else None
        if content is None:
            return _plain_open(file, mode, *arguments, **options)
        import tempfile

        options.pop("opener", None)  # an old pathlib's, which knows only the first path
        with tempfile.TemporaryFile() as copy:
            copy.write(content)
            copy.flush()
            return _plain_open(f"/proc/self/fd/{copy.fileno()}", mode, *arguments, **options)
