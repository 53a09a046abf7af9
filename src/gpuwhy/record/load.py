"""Loads a record's structured files, whatever state they are in."""

import contextlib
import json
import os
import stat
import types
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin, get_type_hints

from gpuwhy.model.errors import InputError
from gpuwhy.model.findings import Unchecked
from gpuwhy.model.units import MIB, show_size
from gpuwhy.record.file_names import RECORD_FILE, TIMELINE_FILE
from gpuwhy.record.schema import FORMAT, Record, Sample
from gpuwhy.record.spare_room import with_mark

MOST_BYTES = 16 * MIB
_LARGEST_NUMBER = 1 << 62
_LATEST_TIME = 1e11

Shape = TypeVar("Shape")


def load_record(folder: str | os.PathLike[str], only: Collection[str] = Record._fields) -> Record:
    """Raises InputError if nothing can be read. A damaged field is left out, and named under `unchecked`."""
    path = os.path.join(folder, RECORD_FILE)
    fields, problems = _parse(_read(path))
    if isinstance(fields, dict) and (fields.get("status") is None or fields.get("cut")):
        fields = with_mark(fields, folder)
    if not isinstance(fields, dict) or not fields:
        raise InputError(f"{path} is not a record of gpuwhy's, or is damaged")
    record = {}
    for name, kind in _fields(Record).items():
        if name in fields and name in only:
            try:
                record[name] = _convert(kind, fields[name])
            except (TypeError, ValueError):
                problems.append(f"its field {name} is damaged")
    found = Record(**record)
    if found.format > FORMAT:
        problems.append(f"it has format {found.format}, and this gpuwhy knows only {FORMAT}: upgrade it")
    return found._replace(unchecked=(*found.unchecked, *(Unchecked(f"part of {path}", why) for why in problems)))


def is_damaged(record: Record) -> bool:
    """Whether `load_record` had to leave part of it out."""
    return any(what.endswith(RECORD_FILE) and why.endswith("damaged") for what, why in record.unchecked)


def load_timeline(folder: str | os.PathLike[str]) -> tuple[list[Sample], list[Unchecked]]:
    path = os.path.join(folder, TIMELINE_FILE)
    try:
        data = _read(path)
    except InputError as error:
        return [], [Unchecked("GPU memory over time", str(error))]
    samples = parse_timeline(data)
    lost = sum(bool(line.strip()) for line in data.splitlines()) - len(samples)
    return samples, [Unchecked(f"part of {path}", f"{lost} of its lines are cut off or damaged")] if lost else []


def load_file(kind: type[Shape], path: str) -> Shape:
    """Another structured file, as the NamedTuple `kind`. Raises InputError if it is not one."""
    try:
        found: Shape = _convert(kind, json.loads(_read(path)))
    except (TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is cut off or damaged") from None
    return found


def as_shape(kind: type[Shape], value: object) -> Shape:
    """As `load_file` would read it, had it been written."""
    found: Shape = _convert(kind, json.loads(json.dumps(value)))
    return found


def parse_timeline(data: bytes) -> list[Sample]:
    samples = []
    for line in data.splitlines()[-100_000:]:
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            samples.append(_convert(Sample, json.loads(line)))
    return samples


def _read(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MOST_BYTES:
            raise InputError(f"{path} is not a plain file of at most {show_size(MOST_BYTES)}")
        with open(path, "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, MOST_BYTES))  # a running job may have replaced it
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _parse(data: bytes) -> tuple[Any, list[str]]:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(data), []
    # gpuwhy starts each field on a line with one space, so those before the damage can still be read.
    fields = {}
    for entry in data.split(b'\n "')[1:1000]:
        with contextlib.suppress(ValueError, RecursionError):
            fields.update(json.loads(b'{"' + entry.rstrip(b",") + b"}"))
    return fields, ["it is cut off or damaged"]


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _convert(kind: Any, value: Any) -> Any:
    """`value`, as the annotation `kind` has it. Raises TypeError or ValueError if it is anything else."""
    return _converter(kind)(value)


@cache
def _converter(kind: Any) -> Callable[[Any], Any]:
    """Made once for each annotation: a large job has a million values."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return lambda value: value if value in parts else parts[-1]  # a later release's word; the last is "unknown"
    if origin in (Union, types.UnionType):
        known = _converter(parts[0])
        return lambda value: None if value is None else known(value)
    if origin is tuple:
        item = _converter(parts[0])
        return lambda value: tuple(map(item, value)) if type(value) is list else _refuse(kind)
    if origin is Mapping:
        item = _converter(parts[1])
        return lambda value: (
            {name: item(each) for name, each in value.items()} if type(value) is dict else _refuse(kind)
        )
    if hasattr(kind, "_fields"):
        fields = {name: _converter(part) for name, part in _fields(kind).items()}
        return lambda value: (
            kind(**{name: fields[name](each) for name, each in value.items() if name in fields})
            if type(value) is dict
            else _refuse(kind)
        )
    if kind is float:
        return lambda value: (
            float(value) if type(value) in (int, float) and 0 <= value < _LATEST_TIME else _refuse(kind)
        )
    if kind is int:
        return lambda value: value if type(value) is int and abs(value) < _LARGEST_NUMBER else _refuse(kind)
    return lambda value: value if type(value) is kind else _refuse(kind)


def _refuse(kind: Any) -> NoReturn:
    raise TypeError(f"not {kind}")
