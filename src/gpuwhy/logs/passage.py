"""A stretch of a log, cleaned and joined into one string, so that a message reads the same however it was broken."""

import re
from bisect import bisect_right
from collections import Counter

from gpuwhy.findings import Evidence
from gpuwhy.logs.prefixes import NEXT_LINE, Origin, match_prefix, origin_of

# Colour codes, also as they look once a paste has lost or replaced the escape byte; then other control characters.
_UNPRINTABLE = (
    r"\x1b\[[0-?]{0,40}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|(?:\ufffd|\^\[|#033)\[[0-9;]{0,20}[mK]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff\u200b\ufffd]"
)
_PLAIN_BYTES = bytes(range(0x20, 0x7F)).replace(b"#", b"") + b"\t\r\n"
_STRAIGHT_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_NARROWEST_WRAP = 40
_LONG_LINE = 140
QUOTE_LENGTH = 420


def printable(text: str) -> str:
    return re.sub(_UNPRINTABLE, "", text)


class Passage:
    """`flat` holds the text without prefixes, its lines joined by one space, or by none after a hard wrap."""

    def __init__(self, name: str, first_line: int, data: bytes) -> None:
        self.name = name
        self.lines: list[int] = []
        self.texts: list[str] = []
        self.starts: list[int] = []
        self.glued: set[int] = set()  # pieces that continue the one before
        self._prefixes: list[re.Match[str] | None] = []
        self._origins: dict[int, Origin] = {}
        text = data.decode("utf-8", "replace")
        if data.translate(None, _PLAIN_BYTES).strip(b"#") or "^[[" in text or "#033" in text:
            text = printable(text)
        self.flat = self._join(first_line, text.replace("\r\n", "\n").split("\n"))
        if not self.flat.isascii():
            for curly, straight in _STRAIGHT_QUOTES.items():
                self.flat = self.flat.replace(curly, straight)

    def _join(self, first_line: int, lines: list[str]) -> str:
        widths = _wrap_widths(lines)
        parts: list[str] = []
        offset, previous = 0, ""
        for number, line in enumerate(lines, first_line):
            wrapped = len(previous) in widths and line[:8] != previous[:8].replace("> ", "\0")
            for part in line.split("\r") if "\r" in line else (line,):
                rest = " ".join(part.split())
                inherited = self._prefixes[-1] if wrapped and self._prefixes else None
                while rest:
                    prefix = match_prefix(rest)
                    start = prefix.end() if prefix else 0
                    if prefix is None or prefix.lastindex is None:
                        prefix = inherited
                    else:
                        wrapped = False
                    cut = NEXT_LINE.search(rest, start) if len(rest) > _LONG_LINE else None
                    end = cut.end() if cut else len(rest)
                    piece, rest = rest[start:end].rstrip(" │"), rest[end:]
                    if not piece:
                        continue
                    if wrapped:
                        self.glued.add(len(self.texts))
                    if not wrapped or previous[-1] == " " or part.removeprefix("> ")[:1] == " ":
                        parts.append(" ")
                        offset += 1
                    self.lines.append(number)
                    self.texts.append(piece)
                    self.starts.append(offset)
                    self._prefixes.append(prefix)
                    parts.append(piece)
                    offset += len(piece)
                    wrapped, inherited = False, None
            previous = line
        return "".join(parts)

    def piece_at(self, offset: int) -> int:
        return max(bisect_right(self.starts, offset) - 1, 0)

    def line_start(self, offset: int) -> int:
        """Where the line that holds `offset` began, before any hard wrap."""
        piece = self.piece_at(offset)
        for _ in range(12):
            if piece not in self.glued or not piece:
                break
            piece -= 1
        return self.starts[piece]

    def piece_end(self, piece: int) -> int:
        return self.starts[piece] + len(self.texts[piece])

    def starts_line(self, offset: int) -> bool:
        return self.starts[self.piece_at(offset)] == offset

    def ends_line(self, offset: int) -> bool:
        return self.piece_end(self.piece_at(offset - 1)) == offset

    def origin(self, piece: int) -> Origin:
        if piece not in self._origins:
            self._origins[piece] = origin_of(self._prefixes[piece])
        return self._origins[piece]

    def quote(self, start: int, end: int) -> Evidence:
        """The line that holds a match, cut down to the match and what follows if it is long."""
        piece = self.piece_at(start)
        text = self.texts[piece]
        if piece + 1 in self.glued:
            text += self.flat[self.piece_end(piece) : self.piece_end(piece + 1)] if len(text) > 60 else ""
        if len(text) > QUOTE_LENGTH:
            within = start - self.starts[piece]
            left = 0 if within < 120 else text.rfind(" ", within - 60, within) + 1 or within
            right = left + max(QUOTE_LENGTH, min(within - left + end - start, 2 * QUOTE_LENGTH))
            text = ("…" if left else "") + text[left:right] + ("…" if right < len(text) else "")
        return Evidence(self.name, self.lines[piece], text)


def _wrap_widths(lines: list[str]) -> set[int]:
    """The lengths at which a terminal seems to have cut lines: the longest, or a common one that few lines pass."""
    lengths = sorted(map(len, lines))
    common = Counter(lengths[-max(len(lengths) // 5, 3) :]).most_common(1)[0]
    widths = {lengths[-1], common[0]} if common[1] >= 3 else {lengths[-1]}
    return {width for width in widths if width >= _NARROWEST_WRAP}
