"""Replaces what is private with names such as `host-1`, the same throughout one page."""

import contextlib
import getpass
import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gpuwhy.model.findings import Report, Source, Table
from gpuwhy.report.redaction import addresses, command_lines, credentials, folders, hosts, people, random_text
from gpuwhy.report.redaction.known_names import PLACEHOLDER, KnownNames, is_anonymous
from gpuwhy.report.redaction.rules import Kind, Private
from gpuwhy.report.redaction.vocabulary import software_in
from gpuwhy.report.redaction.whole_input import DistinctLines

COMMANDS = frozenset({"command", "working_command"})  # the fields of a report that hold one
_LABELS: dict[str, Kind] = {
    **dict.fromkeys(("host", "hosts", "hostname", "node", "nodes", "machine"), "host"),
    **dict.fromkeys(("user", "owner"), "user"),
}
# A shell's spellings of a quote within quotes are each read as one character, so that none is ever hidden by half.
_QUOTES_IN_QUOTES = {"'\"'\"'": "\ue000", "'\\''": "\ue001"}
# What these find is hidden everywhere. A random token or an address is found again wherever it stands.
_OF_NAMES = (credentials.find, people.find, folders.find, hosts.find, command_lines.owners)
_ACROSS_LINES = (credentials.find_across_lines, people.find_across_lines, hosts.find_across_lines)


class Redactor:
    """Let it `read` the inputs and `learn` all of a page's text, then `hide` each piece."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self._placeholders: dict[tuple[Kind, str], str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[Kind] = Counter()
        self._known = KnownNames()
        self._distinct = DistinctLines()
        self._home = os.path.expanduser("~").rstrip("/\\")
        self._user = os.path.basename(self._home)
        with contextlib.suppress(KeyError, OSError):  # a container's uid may have no name
            self._user = getpass.getuser()
        self._others = {
            series.name: command_lines.program(series.name)
            for report in reports
            for series in report.background.memory
            if series.relation != "job" and series.pid is not None and command_lines.is_more_than_a_name(series.name)
        }
        self._known.add("user", self._user)
        self._known.add("host", platform.node())
        for variable, value in os.environ.items():  # a job may print its secret with no name beside it
            if credentials.is_a_secret(variable, value):
                self._known.add("token", value)
        for report in reports:
            for kind, name in _named_in(report):
                self._known.add(kind, name)

    def know(self, kind: Kind, name: str) -> None:
        """A name that is sure to be a node's or a user's, though it may look like a GPU's."""
        self._known.add(kind, name, is_sure=True)

    def read(self, sources: Iterable[Source]) -> bool:
        """False if they were too long to be read to their end."""
        for text in self._distinct.texts(sources):
            self._learn_names(text)
        return not self._distinct.is_full

    def learn(self, text: str, label: str = "", context: str = "") -> None:
        text = _assignment(label) + text
        self._taken.update(PLACEHOLDER.findall(text))  # a page that is shared again keeps its names
        self._learn_names(text)
        for line in text.split("\n"):
            for kind, start, end, _ in addresses.find(line, context):
                self._known.add(kind, line[start:end])

    def hide(self, text: str, label: str = "", context: str = "") -> str:
        """`label` names the field or column: one called "host" holds a host, whatever the text looks like."""
        if (kind := _LABELS.get(label.lstrip(":").lower())) and re.fullmatch(r"\w[\w.-]*", text):
            return self._replacement(kind, text)
        if label not in COMMANDS:  # the job's own may read just like the leftover run beside it
            for command, program in self._others.items():
                text = text.replace(command, program)
            text = command_lines.shorten(text)
        name = _assignment(label)
        hidden = "\n".join(self._hide_line(line, context) for line in _with_plain_quotes(name + text).split("\n"))
        for spelling, stand_in in _QUOTES_IN_QUOTES.items():
            hidden = hidden.replace(stand_in, spelling)
        return hidden.partition("=")[2] if name else hidden

    def _learn_names(self, text: str) -> None:
        text = _with_plain_quotes(text)
        self._known.software |= software_in(text)
        for kind, start, end, _ in (each for find in _ACROSS_LINES for each in find(text)):
            self._known.add(kind, text[start:end], is_sure=True)
        for line in text.split("\n"):
            for kind, start, end, _ in (each for each in _names_in(line) if not each.is_a_guess):
                is_a_site = line.endswith(("http://", "https://"), 0, start) and not line.startswith(":", end)
                self._known.add(kind, line[start:end], is_a_site=is_a_site)

    def _replacement(self, kind: Kind, name: str) -> str:
        return name if is_anonymous(kind, name) else self._placeholder(kind, name)

    def _hide_line(self, line: str, context: str) -> str:
        if self._home and self._home in line:
            home = rf"(?<![\w.-]){re.escape(self._home)}(?![\w-]|\.\w)"
            line = re.sub(home, lambda _: f"/home/{self._placeholder('user', self._user)}", line)
        found = [*_names_in(line), *addresses.find(line, context), *self._known.find(line), *random_text.find(line)]
        pieces, done = [], 0
        for kind, start, end, _ in sorted(found, key=lambda item: (item.start, -item.end)):
            if start >= done:
                pieces += [line[done:start], self._replacement(kind, line[start:end])]
            done = max(done, end)
        return "".join(pieces) + line[done:]

    def _placeholder(self, kind: Kind, name: str) -> str:
        if kind == "host" and re.fullmatch(r"[\d.]+", name):
            kind = "address"
        key = (kind, name.lower().partition(".")[0] if kind == "host" else name.lower())  # with its domain or without
        while key not in self._placeholders:
            self._counts[kind] += 1
            if (placeholder := f"{kind}-{self._counts[kind]}") not in self._taken:
                self._placeholders[key] = placeholder
        return self._placeholders[key]


def _with_plain_quotes(text: str) -> str:
    for spelling, stand_in in _QUOTES_IN_QUOTES.items():
        text = text.replace(spelling, stand_in)
    return text


@lru_cache(maxsize=10_000)  # a report may be made twice, as Markdown and as HTML
def _names_in(line: str) -> tuple[Private, ...]:
    return tuple(each for find in _OF_NAMES for each in find(line))


def _assignment(label: str) -> str:
    """A variable's value is known for a host or a secret by the name beside it."""
    return f"{label[1:]}=" if re.fullmatch(r":[A-Z][A-Z0-9_]+", label) else ""


def _named_in(report: Report) -> Iterable[tuple[Kind, str]]:
    background = report.background
    hosts = [finding.where.host for finding in report.findings]
    hosts += [rank.host for rank in background.ranks] + [series.host for series in background.memory]
    yield from (("host", host) for host in hosts if host)
    yield from (("user", series.owner) for series in background.memory if series.owner)
    for label, value in [*background.environment, *(pair for table in background.tables for pair in _cells(table))]:
        if label.lower() in _LABELS and re.fullmatch(r"[\w.-]+(?:, [\w.-]+)*(?: and [\d,]+ more)?", value):
            yield from ((_LABELS[label.lower()], name) for name in value.partition(" and ")[0].split(", "))


def _cells(table: Table) -> Iterable[tuple[str, str]]:
    return (pair for row in table.rows for pair in zip(table.columns, row, strict=False))
