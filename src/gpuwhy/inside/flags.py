"""Notes the flags that the job defines with argparse, since its parser is often garbage by the time that it fails."""

from __future__ import annotations

from .guard import shielded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Sequence

_MOST_FLAGS = 4000
_PLAIN = (int, bool, str, type(None))

# By a flag's spellings: its dest, nargs, const, default and choices. Only plain values, which keep nothing alive.
defined: dict[tuple[str, ...], tuple[Any, ...]] = {}


class _Noted:
    """An attribute of argparse's Actions, which is kept in the Action as ever."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, action: Any, kind: type) -> object:
        if action is None or self._name not in action.__dict__:
            raise AttributeError(f"{kind.__name__!r} object has no attribute {self._name!r}")
        return action.__dict__[self._name]

    def __set__(self, action: Any, value: object) -> None:
        fields = action.__dict__
        fields[self._name] = value
        if "metavar" in fields and len(defined) < _MOST_FLAGS:  # which is set last
            with shielded:
                _note(fields)

    def __delete__(self, action: Any) -> None:
        action.__dict__.pop(self._name, None)


def _note(fields: dict[str, Any]) -> None:
    values = [fields.get(name) for name in ("dest", "nargs", "const", "default")]
    choices = fields.get("choices")
    listed = choices if type(choices) in (list, tuple, set, dict, type({}.keys())) else ()
    defined[tuple(fields.get("option_strings", ()))] = (
        *(each if type(each) in _PLAIN else None for each in values),
        [each for each in listed or () if type(each) in _PLAIN],
    )


def arm(folder: str, argparse: Any) -> None:
    argparse.Action.metavar = _Noted("metavar")
    argparse.Action.default = _Noted("default")  # set_defaults() changes it later


def offered(frames: Sequence[FrameType]) -> list[dict[str, object]]:
    """The settings that bear on memory, each in the shape of model.sizes.Offered. `frames` are outermost first."""
    with shielded:
        from .offers import settings_in

        return settings_in(frames, defined)
    return []
