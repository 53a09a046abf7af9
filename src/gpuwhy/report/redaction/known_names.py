"""The names and secrets that an input has given away, and where they stand in other lines."""

import re
from collections.abc import Iterator

from gpuwhy.report.redaction.rules import ALL_ZEROS, Kind, Private
from gpuwhy.report.redaction.vocabulary import is_ordinary, may_be_a_gpus

PLACEHOLDER = re.compile(r"\b(?:user|host|address|email|token)-\d{1,6}\b")
# These identify nobody, and may matter to the diagnosis.
_ANONYMOUS = frozenset({"root", "localhost", "localhost.localdomain", "nobody", "all", "env", "this"})
_WORD = re.compile(r"[^\W_]+")
_AFTER_AN_ESCAPE = re.compile(r"(?:(?<=%[0-9A-F]{2})|(?<=\\[nt]))[^\W_]+")
_LEADING_LETTERS = re.compile(r"([A-Z]?[a-z]{4,})(?:\d+|(?=[A-Z]))")
_ONE_OF_A_SERIES = re.compile(r"[a-z]{2}.*\d\d.*|[a-z].*\d{3}.*")
_SHORTEST_SECRET = 6


def is_anonymous(kind: Kind, name: str) -> bool:
    is_nobodys = kind != "token" and (name.lower() in _ANONYMOUS or name.startswith("127."))
    return not name or is_nobodys or bool(PLACEHOLDER.fullmatch(name))


class KnownNames:
    """A numbered host stands for its series: with gpu017, gpu018 is known too."""

    def __init__(self) -> None:
        # By their first word and then their length: looking up is linear however many there are.
        self._names: dict[str, dict[int, dict[str, Kind]]] = {}
        self.software: set[str] = set()

    def add(self, kind: Kind, name: str, *, is_sure: bool = False, is_a_site: bool = False) -> None:
        """`is_sure` holds for a name that looks like a GPU's too. A site is not known by its first word alone."""
        name = re.sub(r"^[\W_]+|\W+$", "", name.lower())
        if kind == "host" and re.match(r"\D[^.]*\d[^.]*\." if is_a_site else r"\D[^.]*\.", name):
            self.add(kind, name.partition(".")[0])
        if kind == "host" and (listed := re.match(r"([\w-]+)\[(\d+)", name)):
            self.add(kind, listed[1] + listed[2])
        if kind == "email":
            self.add("user", name.partition("@")[0])
        if kind == "user" and " " in name:
            for word in name.split():
                self.add(kind, word)
        if kind == "token" and ":" in name:
            self.add("user", name.partition(":")[0])
            self.add(kind, name.partition(":")[2])
        shortest = _SHORTEST_SECRET if kind == "token" and not is_sure else 3 if name.isalpha() else 2
        is_common = is_ordinary(name) or (not is_sure and may_be_a_gpus(name))
        if len(name) < shortest or is_common or is_anonymous(kind, name):
            return
        alike = self._names.setdefault(_WORD.findall(name)[0].translate(ALL_ZEROS), {}).setdefault(len(name), {})
        alike.setdefault(name, kind)
        if kind == "host" and _ONE_OF_A_SERIES.fullmatch(name):
            alike.setdefault(name.translate(ALL_ZEROS), kind)

    def find(self, line: str) -> Iterator[Private]:
        for word in (*_WORD.finditer(line), *_AFTER_AN_ESCAPE.finditer(line)):
            start = word.start()
            if (leading := _LEADING_LETTERS.match(word[0])) and self._is_a_user(leading[1].lower()):  # alice2, aliceRun
                yield Private("user", start, start + leading.end())
            for length, names in self._names.get(word[0].lower().translate(ALL_ZEROS), {}).items():
                end = start + length
                text = line[start:end].lower()
                kind = names.get(text) or (None if may_be_a_gpus(text) else _host_of_a_series(names, text))
                if kind and not line[end : end + 1].isalnum() and text not in self.software:
                    yield Private(kind, start, end)

    def _is_a_user(self, name: str) -> bool:
        return self._names.get(name, {}).get(len(name), {}).get(name) == "user" and name not in self.software


def _host_of_a_series(names: dict[str, Kind], text: str) -> Kind | None:
    return "host" if names.get(text.translate(ALL_ZEROS)) == "host" else None
