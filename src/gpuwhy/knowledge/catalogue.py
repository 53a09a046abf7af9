"""The catalogue of messages: one row for each, in `messages/*.toml`. docs/architecture.md describes a row.

Parsing thousands of rows would take longer than all the rest of a short run. So only their literals are picked out
at start, and a row is parsed once its literal has been seen.
"""

import os
from collections.abc import Mapping
from functools import cache
from typing import Literal, NamedTuple

from gpuwhy.knowledge.toml_rows import QUOTED, blocks_in, parsed
from gpuwhy.model.facts import Level, Phase
from gpuwhy.model.symptoms import Symptom

FOLDER = os.path.join(os.path.dirname(__file__), "messages")


class Row(NamedTuple):
    text: tuple[str, ...]  # any of these; one in lower case matches any case
    source: str = ""
    example: tuple[str, ...] = ()
    near_miss: str = ""
    symptom: Symptom | None = None
    warning: str | None = None  # in place of a symptom, the id of a warning
    before: str = ""
    then: str = ""
    fields: Mapping[str, str] = {}  # patterns for details that stand anywhere in the message
    emitter: Literal["any", "error", "exception", "scheduler"] = "error"
    level: Level = "error"
    specificity: Literal["exact", "loose"] = "exact"
    library: str | None = None
    framework: str | None = None
    phase: Phase | None = None
    code: int | None = None  # the status's number in its library's enum
    says: str | None = None
    cure: str | None = None


class Catalogue:
    def __init__(self, blocks: list[bytes]) -> None:
        """Each block is the text of one row, and starts with its `text`."""
        self.blocks = blocks
        self._rows: dict[int, Row] = {}
        self._first_lines = b"\n".join([block[: block.find(b"\n")] for block in blocks]).decode()
        self._rows_with: dict[str, list[int] | None] = dict.fromkeys(
            [quoted[1:-1] for quoted in QUOTED.findall(self._first_lines)]
        )
        self.literals = self._rows_with.keys()

    def rows_with(self, literal: str) -> list[Row]:
        """In the order of their files."""
        if (indices := self._rows_with.get(literal, [])) is None:
            indices, quoted, at = [], f'"{literal}"' if "'" in literal else f"'{literal}'", -1
            while (at := self._first_lines.find(quoted, at + 1)) >= 0:
                indices.append(self._first_lines.count("\n", 0, at))
            self._rows_with[literal] = indices
        return [self.row(index) for index in indices]

    def literals_of(self, warning: str) -> list[str]:
        blocks = (block for block in self.blocks if warning.encode() in block)
        return [quoted[1:-1] for block in blocks for quoted in QUOTED.findall(block.partition(b"\n")[0].decode())]

    def row(self, index: int) -> Row:
        if index not in self._rows:
            self._rows[index] = Row(**parsed(self.blocks[index], "text", "example"))
        return self._rows[index]

    def status(self, library: str | None, code: int) -> Row | None:
        """The row of a status that a message gives only by number."""
        line = f"\ncode = {code}\n".encode()
        rows = (self.row(index) for index, block in enumerate(self.blocks) if line in block)
        return next((row for row in rows if row.library == library), None)


@cache
def catalogue() -> Catalogue:
    return Catalogue(blocks_in(FOLDER, "message"))
