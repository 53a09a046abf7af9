"""Replaces what is private with names such as `host-1`, the same throughout one page."""

import contextlib
import getpass
import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from gpuwhy.model.findings import Report, Table
from gpuwhy.report import command_lines, private
from gpuwhy.report.private import Kind, Private

COMMANDS = frozenset({"command", "working_command"})  # the fields of a report that hold one
_PLACEHOLDER = re.compile(r"\b(?:user|host|address|email|token)-\d{1,6}\b")
_WORD = re.compile(r"[^\W_]+")
_LABELS: dict[str, Kind] = {
    **dict.fromkeys(("host", "hosts", "hostname", "node", "nodes", "machine"), "host"),
    **dict.fromkeys(("user", "owner"), "user"),
}
# These identify nobody, and may matter to the diagnosis.
_ANONYMOUS = frozenset({"root", "localhost", "localhost.localdomain", "nobody", "all", "env", "this"})
# People and machines have these names too. They are hidden where they stand as a name, and not in every sentence.
_ORDINARY_WORDS = """
    admin anaconda app base batch bin build cache cluster code compute conda cpu cublas cuda cudnn data dataset datasets
    default dev device docker driver error file gpu gpus head home host hub jax job jobs jupyter kernel lab lib linux
    local log login logs main mark master max may memory min model models nccl net new node nvidia one output paddle
    project projects public python pytorch rank ray run runner runtime scratch server share shared site slurm src
    tensorflow test the tmp torch train triton ubuntu user users usr vllm will work worker workspace
"""
_ORDINARY = frozenset(_ORDINARY_WORDS.split())
_GPU_MODEL = re.compile(r"(?:[abhlptv]|gh|gb|rtx|mi)\d{1,4}[a-z]?|(?:cuda|gpu|rank|python|cu)\d{1,3}")


class Redactor:
    """Call `learn` on all of a page's text, then `hide` on each piece: a name seen once is hidden everywhere."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self._placeholders: dict[tuple[Kind, str], str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[Kind] = Counter()
        # Known names, by their first word and then their length: looking up is linear however many hosts there are.
        self._names: dict[str, dict[int, dict[str, Kind]]] = {}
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
        self._remember("user", self._user)
        self._remember("host", platform.node())
        for report in reports:
            for kind, name in _named_in(report):
                self._remember(kind, name)

    def know(self, kind: Kind, name: str) -> None:
        """A name that is sure to be a node's or a user's, though it may look like a GPU's."""
        self._remember(kind, name, is_sure=True)

    def learn(self, text: str, label: str = "", context: str = "") -> None:
        text = _assignment(label) + text
        self._taken.update(_PLACEHOLDER.findall(text))  # a page that is shared again keeps its names
        for line in text.split("\n"):
            for kind, start, end in self._found(line, context):
                self._remember(kind, line[start:end])

    def hide(self, text: str, label: str = "", context: str = "") -> str:
        """`label` names the field or column: one called "host" holds a host, whatever the text looks like."""
        if (kind := _LABELS.get(label.lstrip(":").lower())) and re.fullmatch(r"\w[\w.-]*", text):
            return self._replacement(kind, text)
        if label not in COMMANDS:  # the job's own may read just like the leftover run beside it
            for command, program in self._others.items():
                text = text.replace(command, program)
            text = command_lines.shorten(text)
        name = _assignment(label)
        hidden = "\n".join(self._hide_line(line, context) for line in (name + text).split("\n"))
        return hidden.partition("=")[2] if name else hidden

    def _replacement(self, kind: Kind, name: str) -> str:
        return name if _is_anonymous(name) else self._placeholder(kind, name)

    def _hide_line(self, line: str, context: str) -> str:
        if self._home and self._home in line:
            home = rf"(?<![\w.-]){re.escape(self._home)}(?![\w-]|\.\w)"
            line = re.sub(home, lambda _: f"/home/{self._placeholder('user', self._user)}", line)
        pieces, done = [], 0
        found = [*self._found(line, context), *self._known(line)]
        for kind, start, end in sorted(found, key=lambda item: (item.start, -item.end)):
            if start >= done:
                pieces += [line[done:start], self._replacement(kind, line[start:end])]
            done = max(done, end)
        return "".join(pieces) + line[done:]

    def _found(self, line: str, context: str) -> list[Private]:
        return [*private.find(line, context), *command_lines.owners(line)]

    def _known(self, line: str) -> Iterable[Private]:
        for word in _WORD.finditer(line):
            for length, names in self._names.get(word[0].lower(), {}).items():
                end = word.start() + length
                if (kind := names.get(line[word.start() : end].lower())) and not line[end : end + 1].isalnum():
                    yield Private(kind, word.start(), end)

    def _remember(self, kind: Kind, name: str, *, is_sure: bool = False) -> None:
        name = name.lower()
        if kind == "host" and "." in name and not name[0].isdigit():
            self._remember(kind, name.partition(".")[0])
        too_short = len(name) < (8 if kind == "token" else 3 if name.isalpha() else 2)
        first = _WORD.match(name)
        is_ordinary = name in _ORDINARY or (not is_sure and _GPU_MODEL.fullmatch(name))
        if first and not (too_short or _is_anonymous(name) or is_ordinary):
            self._names.setdefault(first[0], {}).setdefault(len(name), {}).setdefault(name, kind)

    def _placeholder(self, kind: Kind, name: str) -> str:
        if kind == "host" and re.fullmatch(r"[\d.]+", name):
            kind = "address"
        key = (kind, name.lower().partition(".")[0] if kind == "host" else name.lower())  # with its domain or without
        while key not in self._placeholders:
            self._counts[kind] += 1
            if (placeholder := f"{kind}-{self._counts[kind]}") not in self._taken:
                self._placeholders[key] = placeholder
        return self._placeholders[key]


def _assignment(label: str) -> str:
    """A variable's value is known for a host or a secret by the name beside it."""
    return f"{label[1:]}=" if re.fullmatch(r":[A-Z][A-Z0-9_]+", label) else ""


def _is_anonymous(name: str) -> bool:
    return not name or name.lower() in _ANONYMOUS or name.startswith("127.") or bool(_PLACEHOLDER.fullmatch(name))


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
