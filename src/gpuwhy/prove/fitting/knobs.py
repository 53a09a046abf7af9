"""A setting that bears on memory, and the means by which it is changed."""

from typing import NamedTuple

from gpuwhy.knowledge.setting_roles import Role, Side

OVERRIDABLE = 3  # a default, which a caller or a flag may replace
UNNAMED = 7  # an expression, or a number that only happens to be the batch


class Flag(NamedTuple):
    """Or a Hydra override."""

    spellings: tuple[str, ...]
    is_given: bool
    is_switch: bool = False


class Word(NamedTuple):
    """An argument with no flag."""

    at: int


class Variable(NamedTuple):
    name: str


class Site(NamedTuple):
    """Text in one of the job's files."""

    file: str  # its real path
    line: int
    column: int  # in bytes
    old: str  # empty where an argument is added to a call
    form: str = "{}"  # of the new text, around the value
    shown: str = ""  # what stands before the value, as in `BATCH = `; or the call that gets the argument
    flag: str = ""  # in a shell script: the flag whose value it is


class Knob(NamedTuple):
    name: str
    role: Role
    value: str | None
    means: Flag | Word | Variable | Site
    side: Side | None = None
    choices: tuple[str, ...] = ()
    doubt: int = 0  # OVERRIDABLE or UNNAMED, where another knob is probably the better way to the same value

    @property
    def number(self) -> int:
        """0 if it is unset."""
        return int(self.value) if self.value and self.value.isdecimal() and len(self.value) < 13 else 0

    @property
    def is_edit(self) -> bool:
        return isinstance(self.means, Site)


Values = dict[Knob, str]
