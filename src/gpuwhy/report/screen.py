"""Lays out lines for a terminal. All text passes through here, so none reaches the terminal unescaped."""

import re
import textwrap
from collections.abc import Callable, Sequence

from gpuwhy.model.findings import Evidence, Table
from gpuwhy.report.plain import clip, clip_start, cut_around, printable, printable_command

GUTTER = 12  # the longest label, and one space before it
_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33", "blue": "1;34", "cyan": "36"}
_MOST_ROWS = 40
_LONGEST_BAR = 16
_WIDEST_NAME, _NARROWEST_TEXT = 22, 40


class Screen:
    """Rows of `label: text`, with the labels right-aligned in a gutter."""

    def __init__(self, width: int, colour: bool) -> None:
        self.width = width
        self.room = width - GUTTER - 2
        self._colour = colour
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(line.rstrip() for line in self._lines).strip("\n") + "\n"

    def height(self) -> int:
        """In rows of a terminal this wide, which wraps a long command."""
        return sum(-(-len(line) // self.width) or 1 for line in re.sub(r"\x1b\[[\d;]*m", "", str(self)).splitlines())

    def close_gaps(self) -> None:
        self._lines = [line for line in self._lines if line]

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def heading(self, tag: str, style: str, text: str) -> None:
        tag = printable(tag)
        first, *rest = _wrap(f"{tag}: {text}", self.width, most=3)
        self._lines.append(self._paint(first[: len(tag)], style) + self._paint(first[len(tag) :], "bold"))
        self._lines += [self._paint(line, "bold") for line in rest]

    def row(self, label: str, text: str, *, style: str = "bold", most: int = 4) -> None:
        """Text wrapped to at most `most` lines."""
        for line in _wrap(text, self.room, most):
            self._lines.append(self._label(label, style) + line)
            label = ""

    def rows(self, label: str, texts: Sequence[str], *, style: str = "bold", most: int, lines: int = 1) -> None:
        shown = texts if len(texts) <= most + 1 else texts[:most]
        for text in shown:
            self.row(label, text, style=style, most=lines)
            label = label if lines > 1 else ""  # where entries wrap, the label shows where each starts
        if len(shown) < len(texts):
            self.row("", f"and {len(texts) - len(shown):,} more, which --format json lists")

    def command(self, command: str) -> None:
        """Never wrapped or cut, and with no prompt before it: the whole line can be pasted."""
        self._lines.append(" " * (GUTTER + 4) + self._paint(printable_command(command), "cyan"))

    def quotations(self, evidence: Sequence[Evidence], about: str) -> None:
        """Each under the name of its source. The first may take three lines, the second two, the rest one."""
        by_source: dict[str, list[tuple[int, Evidence]]] = {}
        for position, item in enumerate(evidence):
            by_source.setdefault(item.source, []).append((position, item))
        for source, items in by_source.items():
            self._lines.append(self._margin("-->") + clip_start(printable(source), self.room))
            for position, item in sorted(items, key=lambda pair: pair[1].line or 0):
                lines = self._quoted(printable(item.text).strip(), about, most=max(3 - position, 1))
                numbers = ["" if item.line is None else str(item.line), "", ""]
                self._lines += [self._margin(f"{n} |") + line for n, line in zip(numbers, lines, strict=False)]

    def bar(self, fraction: float, figures: str, words: Callable[[int], str]) -> None:
        """One line of a bar chart. `words` is given the room that is left for it."""
        length = min(self.room // 5, _LONGEST_BAR)
        filled = max(round(fraction * length), 1 if fraction else 0)
        drawn = self._paint("#" * filled, "yellow") + self._paint("." * (length - filled), "dim")
        indent = GUTTER + 2 if self.width >= 80 else 2
        room = self.width - indent - length - len(figures) - 3
        self._lines.append(f"{'':{indent}}{drawn} {figures}  {clip(printable(words(room)), room)}")

    def table(self, table: Table) -> None:
        self.gap()
        self._lines.append(self._paint(clip(printable(table.title), self.width), "bold"))
        count = max(map(len, (table.columns, *table.rows)))
        rows = [[*map(printable, row), *[""] * (count - len(row))] for row in (table.columns, *table.rows[:_MOST_ROWS])]
        widths = _fitted(list(zip(*rows, strict=True)), self.width)
        for row in rows if any(table.columns) else rows[1:]:
            cells = [_wrap(cell, width, most=6) for cell, width in zip(row, widths, strict=True)]
            for depth in range(max(map(len, cells))):
                parts = ("".join(cell[depth : depth + 1]).ljust(w) for cell, w in zip(cells, widths, strict=True))
                line = ("  " + "  ".join(parts)).rstrip()
                self._lines.append(self._paint(line, "dim") if row is rows[0] else line)
        if len(table.rows) > _MOST_ROWS:
            self._lines.append(f"  and {len(table.rows) - _MOST_ROWS:,} more rows, which --format html shows")
        self.gap()

    def listing(self, table: Table, *, numbers: int, elastic: int) -> None:
        """A line for each row. The first `numbers` columns are set to the right, and one column takes up the slack."""
        rows = [list(map(printable, row)) for row in (table.columns, *table.rows)]
        rows = [[*row[: elastic + 1], *(clip_start(cell, _WIDEST_NAME) for cell in row[elastic + 1 :])] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        while (room := self.width - sum(widths) + widths[elastic] - 2 * len(widths)) < _NARROWEST_TEXT and widths[
            elastic + 1 :
        ]:
            widths.pop()
        widths[elastic] = max(min(widths[elastic], room), 8)
        for row in rows:
            cells = (clip(cell, width) for cell, width in zip(row, widths, strict=False))
            set_out = (
                cell.rjust(widths[at]) if at < numbers else cell.ljust(widths[at]) for at, cell in enumerate(cells)
            )
            line = "  " + "  ".join(set_out).rstrip()
            self._lines.append(self._paint(line, "dim") if row is rows[0] else line)

    def _quoted(self, text: str, about: str, most: int) -> list[str]:
        lost_to_wrapping = 12 * (most - 1)
        return _wrap(cut_around(text, most * self.room - lost_to_wrapping, about), self.room, most)

    def _label(self, label: str, style: str) -> str:
        return self._paint(f"{label}:".rjust(GUTTER + 1), style) + " " if label else " " * (GUTTER + 2)

    def _margin(self, mark: str) -> str:
        return self._paint(mark.rjust(GUTTER + 1), "blue") + " "

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour and text else text


def _wrap(text: str, width: int, most: int) -> list[str]:
    text = printable(text[: width * (most + 1)])
    if len(text) <= width:
        return [text]
    lines = textwrap.wrap(text, width, break_on_hyphens=False) or [""]
    return lines if len(lines) <= most else [*lines[: most - 1], clip(" ".join(lines[most - 1 :]), width)]


def _fitted(columns: Sequence[Sequence[str]], total: int) -> list[int]:
    """Column widths that fit in `total`, taken from the widest columns. A word is broken only as a last resort."""
    widths = [min(max(1, *map(len, column)), total) for column in columns]
    longest_words = [max(map(len, " ".join(column).split()), default=1) for column in columns]
    for least in longest_words, [6] * len(columns):
        while sum(widths) + 2 * len(widths) > total:
            spare = [index for index, width in enumerate(widths) if width > max(least[index], 6)]
            if not spare:
                break
            widths[max(spare, key=lambda index: widths[index])] -= 1
    return widths
