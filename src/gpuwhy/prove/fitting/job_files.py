"""The job's own files that may hold a setting: its code, its configuration, and a shell script that starts it."""

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gpuwhy.inside.own_code import is_own
from gpuwhy.model.units import MIB

_CONFIGURATION = r"[^\0\n]{1,300}\.(?:ya?ml|json|toml|ini|cfg)"
_MOST_FILES, _MOST_BYTES = 60, MIB


class JobFile(NamedTuple):
    path: str  # the real one
    text: str
    tree: ast.Module | None  # of Python


def job_files(cwd: str, words: Sequence[str], seen: Iterable[str]) -> list[JobFile]:
    """From those that the command names, or that were `seen` at the failure, to those that they import or name."""
    named = [word.rpartition("=")[2] for word in words]
    named += [module.replace(".", "/") + ".py" for flag, module in pairwise(words) if flag == "-m"]
    queue = [os.path.join(cwd, path) for path in (*seen, *named)]
    found: dict[str, JobFile] = {}
    for path in queue:
        if len(found) < _MOST_FILES and (file := _read(path)) and file.path not in found:
            found[file.path] = file
            folders = dict.fromkeys([os.path.dirname(file.path), cwd, os.path.dirname(next(iter(found)))])
            queue += [os.path.join(folder, name) for name in _mentioned(file) for folder in folders]
    return list(found.values())


def _read(path: str) -> JobFile | None:
    if not re.fullmatch(rf"{_CONFIGURATION}|.*\.(?:py|sh|bash)", path):
        return None
    with contextlib.suppress(OSError, ValueError, SyntaxError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the job's bad escapes
        path = os.path.realpath(path)
        if is_own(path) and os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read()
            return JobFile(path, text, ast.parse(text) if path.endswith(".py") else None)
    return None


def _mentioned(file: JobFile) -> Iterator[str]:
    if file.path.endswith("sh"):
        yield from re.findall(r"[\w./-]+\.(?:py|ya?ml|json|toml)\b", file.text)
    for node in ast.walk(file.tree) if file.tree else ():
        if isinstance(node, ast.Import):
            yield from (alias.name.replace(".", "/") + ".py" for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = "../" * max(node.level - 1, 0) + (node.module or ".").replace(".", "/").lstrip("/")
            yield from (package + ".py", os.path.join(package, "__init__.py"))
            yield from (os.path.join(package, alias.name + ".py") for alias in node.names)
        elif isinstance(node, ast.Constant) and type(node.value) is str and re.fullmatch(_CONFIGURATION, node.value):
            yield node.value
