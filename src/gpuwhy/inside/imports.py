"""Waits for the job to import a module, and is on no traceback if that import fails."""

from __future__ import annotations

import sys

from .guard import shielded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """`callback` is given the module, once it is whole."""
    _waiting.setdefault(name, []).append(callback)
    if name in sys.modules:
        _announce(name)
    elif FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)


def forget(callback: Callable[[Any], None]) -> None:
    for callbacks in _waiting.values():
        callbacks[:] = [each for each in callbacks if each is not callback]
    if not any(_waiting.values()) and FINDER in sys.meta_path:
        sys.meta_path.remove(FINDER)


def _announce(name: str) -> None:
    for callback in _waiting.pop(name, ()):
        with shielded:
            callback(sys.modules[name])


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()  # other tools' finders ask the rest too

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            with shielded:
                others = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
                spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
                return spec and _watched(spec)
        finally:
            self._asking.discard(name)
        return None


def _watched(spec: Any) -> Any:
    """importlib sets a spec's `_initializing` to False when the module has run, or has failed."""
    plain: Any = type(spec)

    def set_attribute(self: Any, name: str, value: object) -> None:
        plain.__setattr__(self, name, value)
        if name == "_initializing" and not value:
            self.__class__ = plain
            if self.name in sys.modules:
                _announce(self.name)

    def as_plain(self: Any) -> tuple[object, ...]:  # for pickle
        return object.__new__, (plain,), self.__dict__

    spec.__class__ = type(plain.__name__, (plain,), {"__setattr__": set_attribute, "__reduce__": as_plain})
    return spec


FINDER = _Finder()
