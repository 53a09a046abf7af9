"""Reads the job's objects and frames without running any of its code, and without keeping any of them alive."""

from __future__ import annotations

import gc
import sys
from itertools import compress
from types import FrameType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Iterable

from .own_code import is_own

_OPTIMIZED = 1  # of a code object's flags: it is a function's
mro_of = type.__dict__["__mro__"].__get__
class_name = type.__dict__["__name__"].__get__
class_attributes = type.__dict__["__dict__"].__get__


def is_a(value: object, kind: type) -> bool:
    """isinstance would ask the object for its `__class__`, and the metaclass for its opinion."""
    return type.__subclasscheck__(kind, type(value))


def is_exactly(value: object, *kinds: type) -> bool:
    """`type(value) in kinds` would ask its metaclass whether they are equal."""
    return id(type(value)) in map(id, kinds)


def attributes(value: object) -> dict[Any, Any]:
    """The object's own `__dict__`; empty if it has none, or computes it."""
    for kind in mro_of(type(value)):
        slot = class_attributes(kind).get("__dict__")
        if is_exactly(slot, GetSetDescriptorType, MemberDescriptorType):
            found = slot.__get__(value)
            return found if type(found) is dict else {}
    return {}


def loaded_class(module: str, name: str) -> type | None:
    """None if the job has not imported it."""
    found = attributes(sys.modules.get(module)).get(name)
    return found if is_a(found, type) else None


def living(*kinds: type | None) -> list[list[Any]]:
    """For each class, its instances and those of its subclasses, from one pass over all objects."""
    families = [_family(kind) if kind else set() for kind in kinds]
    wanted, objects = set().union(*families), gc.get_objects()
    found = list(compress(objects, map(wanted.__contains__, map(id, map(type, objects)))))
    del objects
    return [[each for each in found if id(type(each)) in family] for family in families]


def _family(kind: type) -> set[int]:
    kinds, ids = [kind], {id(kind)}
    for each in kinds:
        children: list[type] = type.__subclasses__(each)
        children = [child for child in children if id(child) not in ids]
        ids.update(map(id, children))
        kinds += children
    return ids


def variables(frame: FrameType) -> dict[str, Any]:
    code, seen = frame.f_code, frame.f_locals
    if not code.co_flags & _OPTIMIZED:
        return dict.copy(seen) if is_a(seen, dict) else {}
    found = dict(seen)
    # Before 3.13 that made a copy, which stays on the frame. More references mean that the job has its locals().
    if sys.version_info < (3, 13) and sys.getrefcount(seen) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            seen.pop(name, None)
    return found


def own_frames(frames: Iterable[FrameType]) -> list[FrameType]:
    return [frame for frame in frames if is_own(frame.f_code.co_filename)]
