"""Finds the variable that holds each tensor, by walking outwards from the job's frames."""

from __future__ import annotations

import gc
import re
import sys
from collections import deque
from functools import _lru_cache_wrapper
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any, Callable, Collection, Iterable, Iterator, NamedTuple, Sequence

from .. import UNNAMED_LIST
from ..frames import frames_of
from ..objects import attributes, class_attributes, class_name, is_a, is_exactly, mro_of, variables
from ..own_code import is_own

_MOST_STEPS = 40_000  # from each group of starting points
_LONG, _FEW_KEYS, _MANY_PARTS = 2000, 4, 12
_CACHE = re.compile(
    r"past_key|kv_cache|^_?(?:[kv]|key|value)_caches?$|^cache_[kv]$|^past$|^presents$"
    r"|(?:KV|Dynamic|Static|Hybrid|Decoder|Offloaded|Window|Quantized)Cache$"
)
_SHARDING = re.compile(r"^FSDP(?:Param|State|Comm)|^FlatParamHandle$")
_OF_A_MODULE = ("_modules", "_buffers", "_parameters")


class Place(NamedTuple):
    """How an object is reached."""

    name: str  # `history`, `model.blocks.*.attention`, `results['logits']`
    frame: int | None = None  # the position of the frame whose local it starts at
    home: str | None = None  # the module that defines the last object on the way, or else the first
    is_whole: bool = False  # it names a collection: what is in that gets no name of its own
    length: int = 0  # of that collection
    role: str | None = None  # "cache", "weights" or "traceback"
    outlasts_calls: bool = False  # it is an attribute of a module
    memoises: CodeType | None = None  # the function whose results functools keeps there


class Holders:
    def __init__(self, wanted: Collection[int], enough: Callable[[set[int]], bool]) -> None:
        """`wanted` has the ids of the objects to name. `enough` says whether those still missing are negligible."""
        self.held: dict[Place, list[Any]] = {}
        self._wanted, self._missing, self._enough = wanted, set(wanted), enough
        self._seen: set[int] = set()
        self._forms: dict[int, tuple[Callable[[Any, Place], Iterable[tuple[Any, Place]]], str | None]] = {}
        self._long: list[tuple[Any, Place]] = []  # put off until last
        self._tracebacks: list[tuple[Any, Place]] = []

    def search(self, frames: Sequence[FrameType]) -> None:
        """The user's own names are preferred, and an earlier exception is named only for what nothing else holds."""
        self._seen.update(map(id, frames))
        own = [at for at, frame in enumerate(frames) if is_own(frame.f_code.co_filename)]
        others = [at for at in range(len(frames)) if at not in own]
        running = [id(frame.f_globals) for frame in frames if frame.f_code.co_name == "<module>"]
        namespaces = (frames[at].f_globals for at in own if id(frames[at].f_globals) not in running)
        self._walk([*_locals(frames, own), *_globals(namespaces)])
        self._walk(list(_locals(frames, others)))
        if not self._enough(self._missing):
            self._walk(list(_own_modules()))
        if not self._enough(self._missing):
            self._walk(self._long, is_last=True)
        self._walk([*self._tracebacks, (getattr(sys, "last_traceback", None), Place("sys.last_traceback"))], True)

    def search_unnamed(self, objects: Sequence[Any]) -> None:
        """A comprehension's list is held by nothing but the interpreter, until it is whole."""
        missing = tuple(each for each in objects if id(each) in self._missing)
        if not missing or self._enough(self._missing):
            return
        sample = missing[:: -(-len(missing) // 4)]
        parts = [each for each in gc.get_referrers(*sample) if is_exactly(each, tuple, dict) and len(each) <= 8]
        lists = (each for each in gc.get_referrers(*sample, *parts) if type(each) is list)
        strangers = [each for each in lists if not any(each is ours for ours in (parts, objects))]
        self._walk([(each, Place(UNNAMED_LIST)) for each in strangers], is_last=True)

    def _walk(self, starts: list[tuple[Any, Place]], is_last: bool = False) -> None:
        queue: deque[tuple[Any, Place]] = deque()
        self._meet(starts, queue)
        for _ in range(_MOST_STEPS * (5 if is_last else 1)):
            if not queue:
                break
            value, place = queue.popleft()
            parts, role = self._forms.get(id(type(value))) or self._form_of(type(value))
            is_long = is_exactly(value, list, dict, tuple, deque) and len(value) > _LONG
            if not is_last and (type(value) is TracebackType or (is_long and not self._begins_with_wanted(value))):
                self._seen.discard(id(value))
                (self._long if is_long else self._tracebacks).append((value, place))
                continue
            try:
                self._meet(parts(value, place._replace(role=role) if role and not place.role else place), queue)
            except (RuntimeError, ValueError):  # another thread changed it
                continue

    def _meet(self, found: Iterable[tuple[Any, Place]], queue: deque[tuple[Any, Place]]) -> None:
        for value, place in found:
            identity = id(value)
            if identity in self._wanted and (identity in self._missing or place.role != "traceback"):
                self.held.setdefault(place, []).append(value)
                self._missing.discard(identity)
            if identity not in self._seen and gc.is_tracked(value):
                self._seen.add(identity)
                queue.append((value, place))

    def _begins_with_wanted(self, collection: Any) -> bool:
        """A data set in RAM can have millions of items."""
        first = next(iter(collection.values() if type(collection) is dict else collection))
        return any(id(each) in self._wanted for each in (first, *gc.get_referents(first)))

    def _form_of(self, kind: type) -> tuple[Callable[[Any, Place], Iterable[tuple[Any, Place]]], str | None]:
        bases, name = set(map(id, mro_of(kind))), class_name(kind)
        parts = next((parts for base, parts in _FORMS if id(base) in bases), _of_object)
        role = "cache" if _CACHE.search(name) else "weights" if _SHARDING.search(name) else None
        self._forms[id(kind)] = parts, role
        return parts, role


def _locals(frames: Sequence[FrameType], positions: Iterable[int]) -> Iterator[tuple[Any, Place]]:
    for at in positions:
        yield from _named(variables(frames[at]), Place("", at))


def _globals(namespaces: Iterable[dict[str, Any]]) -> Iterator[tuple[Any, Place]]:
    for namespace in {id(each): each for each in namespaces}.values():
        yield from _named(dict.copy(namespace), Place("", home=namespace.get("__name__")))


def _own_modules() -> Iterator[tuple[Any, Place]]:
    for name, module in list(sys.modules.items()):
        namespace = attributes(module) if type(module) is ModuleType else {}
        if type(namespace.get("__file__")) is str and is_own(namespace["__file__"]):
            prefix = Place("" if name == "__main__" else name, home=name)
            yield from _named(dict(namespace), prefix)
            for kind in [each for each in namespace.values() if is_a(each, type)]:
                if class_attributes(kind).get("__module__") == name:
                    yield from _named(dict(class_attributes(kind)), Place(class_name(kind), home=name))


def _named(namespace: dict[Any, Any], place: Place) -> Iterator[tuple[Any, Place]]:
    """Private names come last: IPython's `_oh` is its `Out`."""
    names = [name for name, value in namespace.items() if type(name) is str and gc.is_tracked(value)]
    for name in sorted(names, key=lambda name: name[:1] == "_"):
        if name[:2] != "__" or name in ("__", "___"):
            path = f"{place.name}.{'*' if name.isdigit() else name}".lstrip(".")
            role = place.role or ("cache" if _CACHE.search(name) else None)
            yield namespace[name], Place(place.name if place.is_whole else path, *place[1:5], role, *place[6:])


def _of_object(value: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    own = attributes(value).copy()
    if not place.is_whole:
        home = class_attributes(type(value)).get("__module__")
        place = place._replace(home=home if type(home) is str else place.home, length=0)
    if "_modules" in own and "_forward_hooks" in own:
        place = place._replace(outlasts_calls=True)
        for part in _OF_A_MODULE:
            members = own.pop(part, None)
            own.update(dict.items(members) if is_a(members, dict) else ())
        for hooks in (own.pop(name) for name in list(own) if name.endswith("_hooks") and is_a(own[name], dict)):
            yield from ((hook, Place("hook", outlasts_calls=True)) for hook in dict.values(hooks))
    else:  # slots, and the parts of built-in types, such as an exception's traceback and what lru_cache keeps
        named = {id(attributes(value)), id(type(value)), *map(id, own.values())}
        parts = [each for each in gc.get_referents(value) if id(each) not in named]
        if type(value) is _lru_cache_wrapper and type(own.get("__wrapped__")) is FunctionType:
            place = place._replace(is_whole=True, memoises=own["__wrapped__"].__code__)
        whole = place._replace(is_whole=True, length=len(parts)) if len(parts) > _MANY_PARTS else place
        yield from ((each, whole) for each in parts)
    yield from _named(own, place)


def _of_dict(value: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    items = list(dict.items(value))
    has_fields = len(items) <= _FEW_KEYS and all(type(key) is str and key.isidentifier() for key, _ in items)
    if has_fields and not place.is_whole and not place.name.endswith("]"):
        return ((item, place._replace(name=f"{place.name}[{key!r}]")) for key, item in items)
    whole = place if place.is_whole else place._replace(is_whole=True, length=len(items))
    return ((item, whole) for _, item in items)


def _of_sequence(value: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    items = [each for each in gc.get_referents(value) if each is not type(value)]
    if items and not place.is_whole:
        is_uniform = len(items) > 1 and len(set(map(id, map(type, items)))) * 2 <= len(items)
        place = place._replace(is_whole=is_uniform, length=len(items))
    return ((item, place) for item in items)


def _of_function(function: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    """A hook's closure is known by its own variables' names."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    enclosed = {name: value for name, cell in cells for value in gc.get_referents(cell)}
    is_users = enclosed and is_own(function.__code__.co_filename)
    return _named(enclosed, Place("", home=function.__module__, outlasts_calls=True) if is_users else place)


def _of_traceback(traceback: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    whole = place._replace(is_whole=True, role="traceback")
    return ((frame, whole) for frame in frames_of(traceback))


def _of_frame(frame: Any, place: Place) -> Iterable[tuple[Any, Place]]:
    return _named(variables(frame), place) if place.role == "traceback" else ()


def _of_nothing(value: Any, place: Place) -> Iterable[tuple[Any, Place]]:
    return ()


_FORMS: tuple[tuple[type, Callable[[Any, Place], Iterable[tuple[Any, Place]]]], ...] = (
    (dict, _of_dict),
    *((kind, _of_sequence) for kind in (list, tuple, deque, set)),
    (FunctionType, _of_function),
    (TracebackType, _of_traceback),
    (FrameType, _of_frame),
    *((kind, _of_nothing) for kind in (type, ModuleType, CodeType)),
)
