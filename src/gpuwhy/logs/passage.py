"""A stretch of a log, cleaned and joined into one string, so that a message reads the same however it was broken."""

import re
from bisect import bisect_right

from gpuwhy.logs.envelopes import unwrapped
from gpuwhy.logs.own_words import without_own_report
from gpuwhy.logs.prefixes import LOST_NEWLINE, NEXT_LINE, Origin, Prefix, level_in, match_prefix, origin_of, stream_of
from gpuwhy.logs.wraps import Joints, ways_to_join
from gpuwhy.model.findings import Evidence

# Colour codes, also as they look once a paste has lost or replaced the escape byte; then other control characters.
_UNPRINTABLE = (
    r"\x1b\[[0-?]{0,40}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|(?:\ufffd|\^\[|#033)\[[0-9;]{0,20}[mK]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff\u200b\ufffd]"
)
_PLAIN_BYTES = bytes(range(0x20, 0x7F)).replace(b"#", b"") + b"\t\r\n"
_STRAIGHT_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_LONG_LINE = 140
_READ_TWICE = 8 << 10
QUOTE_LENGTH = 420
_ESCAPES = r"(?:&#?\w{2,6};|\\u[0-9a-fA-F]{4}|\\[nrt]|<[^<>]{1,200}>|[^A-Za-z0-9]){1,40}?"


def printable(text: str) -> str:
    return re.sub(_UNPRINTABLE, "", text)


def _is_flattened(line: str) -> bool:
    return len(line) > 60 and "\r" not in line


class Passage:
    """`flat` holds the text without prefixes, its lines joined by one space, or by none after a hard wrap."""

    def __init__(self, name: str, first_line: int, lines: list[str], joints: Joints, wrapped: dict[int, str]) -> None:
        """`wrapped` has, by number, the lines that stand in the file with escapes."""
        self.name = name
        self.is_wrapped = bool(wrapped)
        self._wrapped, self._first_line, self._written = wrapped, first_line, lines
        self.lines: list[int] = []
        self.texts: list[str] = []
        self.starts: list[int] = []
        self.glued: set[int] = set()  # pieces that continue the one before
        self._prefixes: list[Prefix] = []
        self._parts: list[str] = []  # as they were, with their indentation
        self._origins: dict[str, Origin] = {}
        self.flat = self._join(first_line, lines, joints)
        if not self.flat.isascii():
            for curly, straight in _STRAIGHT_QUOTES.items():
                self.flat = self.flat.replace(curly, straight)

    def _join(self, first_line: int, lines: list[str], joints: Joints) -> str:
        parts: list[str] = []
        offset, breaks = (
            0,
            NEXT_LINE if len(lines) > 2 or not any(map(_is_flattened, lines)) else re.compile(LOST_NEWLINE),
        )
        for index, line in enumerate(lines):
            joint = joints.get(index) if self.texts else None
            for part in line.split("\r") if "\r" in line else (line,):
                rest = " ".join(part.split())
                while rest:
                    prefix = match_prefix(rest)
                    start, gap = prefix.end() if prefix else 0, " "
                    if joint is not None:
                        prefix, start, gap = self._continue(prefix, joint, lines[index - 1], part)
                    cut = breaks.search(rest, start) if len(rest) > _LONG_LINE or len(lines) < 3 else None
                    end = cut.end() if cut else len(rest)
                    piece, rest, joint = rest[start:end].rstrip(" │"), rest[end:], None
                    if not piece:
                        self.glued.discard(len(self.texts))
                    else:
                        self.lines.append(first_line + index)
                        self.texts.append(piece)
                        self.starts.append(offset + len(gap))
                        self._prefixes.append(prefix)
                        self._parts.append(part)
                        parts += gap, piece
                        offset += len(gap) + len(piece)
        return "".join(parts)

    def _continue(self, prefix: Prefix, joint: str, previous: str, line: str) -> tuple[Prefix, int, str]:
        """A continuation's prefix, where its text starts, and what joins it on. It may only look like a prefix."""
        inherited, length = self._prefixes[-1], prefix.end() if prefix else 0
        repeats = inherited is not None and 0 < length <= inherited.end() and line[:2] == inherited[0][:2]
        streams = stream_of(prefix), stream_of(inherited)
        if (all(streams) and streams[0] != streams[1]) or (
            prefix and length > 7 and not repeats and not prefix["host"]
        ):
            return prefix, length, " "
        start = length if repeats else 0
        self.glued.add(len(self.texts))
        return inherited, start, " " if previous[-1:] == " " or line[start : start + 1] == " " else joint

    def as_written(self, line: int) -> str:
        """A line with its prefixes and its envelope; empty if it is outside the passage."""
        index = line - self._first_line
        return self._wrapped.get(line) or (self._written[index] if 0 <= index < len(self._written) else "")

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

    def line_end(self, piece: int) -> int:
        """Where the line that holds a piece ends, after any hard wrap."""
        last = piece
        while last + 1 in self.glued and last < piece + 40:
            last += 1
        return self.piece_end(last)

    def line_text(self, piece: int) -> str:
        return self.flat[self.starts[piece] : self.line_end(piece)] if self.glued else self.texts[piece]

    def piece_end(self, piece: int) -> int:
        return self.starts[piece] + len(self.texts[piece])

    def starts_line(self, offset: int) -> bool:
        return self.starts[self.piece_at(offset)] == offset

    def ends_line(self, offset: int) -> bool:
        return self.piece_end(self.piece_at(offset - 1)) == offset

    def origin(self, piece: int) -> Origin:
        prefix = self._prefixes[piece]
        text = prefix[0] if prefix else ""
        if text not in self._origins:
            self._origins[text] = origin_of(prefix)
        return self._origins[text]

    def prefix(self, piece: int) -> str:
        prefix = self._prefixes[piece]
        return prefix[0] if prefix else ""

    def stream(self, piece: int) -> str:
        return stream_of(self._prefixes[piece])

    def holds(self, text: str, first: int, last: int) -> bool:
        """Whether it stands so in these pieces' own lines, whose runs of spaces are kept."""
        return any(text in part for part in self._parts[first : last + 1])

    def is_last(self, piece: int) -> bool:
        """Or so nearly last that only the rest of a message can follow."""
        return piece >= len(self.texts) - 4

    def is_indented(self, piece: int) -> bool:
        part, prefix = self._parts[piece], self._prefixes[piece]
        start = part.find(self.texts[piece].partition(" ")[0], prefix.end() - 1 if prefix and prefix[0] else 0)
        return part[:start].endswith(("  ", "\t")) and level_in(prefix) is None  # a logger may pad its level

    def levelled(self) -> list[int]:
        """The pieces whose prefix marks an error or a warning."""
        return [piece for piece, prefix in enumerate(self._prefixes) if level_in(prefix) in ("E", "F", "W")]

    def quote(self, start: int, end: int) -> Evidence:
        """The line that holds a match, cut down to the match and what follows if it is long."""
        piece = self.piece_at(start)
        text = self.texts[piece]
        last = piece
        while last + 1 in self.glued and last < piece + 6 and len(text) > 40:
            last += 1
        text += self.flat[self.piece_end(piece) : self.piece_end(last)]
        if len(text) > QUOTE_LENGTH:
            within = start - self.starts[piece]
            left = 0 if within < 120 else text.rfind(" ", within - 60, within) + 1 or within
            right = left + max(QUOTE_LENGTH, min(within - left + end - start, 2 * QUOTE_LENGTH))
            text = ("…" if left else "") + text[left:right] + ("…" if right < len(text) else "")
        line = self.lines[piece]
        return Evidence(self.name, line, _as_written(text, self._wrapped[line]) if line in self._wrapped else text)


def _as_written(text: str, line: str) -> str:
    """A quotation is what a search of the file finds, escapes and all."""
    words = re.findall(r"[A-Za-z0-9]+", text)
    if "".join(words)[:30] in re.sub(r"[^A-Za-z0-9]", "", line):
        return text
    found = re.search(_ESCAPES.join(words), line)
    return printable(found[0])[: 2 * QUOTE_LENGTH] if found else text


def readings(name: str, first_line: int, data: bytes, *, may_be_wrapped: bool) -> list[Passage]:
    """A stretch of log as a passage. Two, where it is not clear whether its longest lines were cut mid-word."""
    text = data.decode("utf-8", "replace")
    if data.translate(None, _PLAIN_BYTES).strip(b"#") or "^[[" in text or "#033" in text:
        text = printable(text)
    lines = text.replace("\r\n", "\n").split("\n")
    inner = unwrapped(text, lines)
    wrapped = {first_line + index: lines[index] for index in inner}
    if inner:
        lines = [printable(inner.get(index, line)) for index, line in enumerate(lines)]
    if "error[" in text or "gpuwhy: " in text or "error: the job failed" in text:
        lines = without_own_report(lines) if first_line > 1 or not text.startswith("error") else lines
    ways = ways_to_join(lines, thorough=first_line == 1 and len(data) < _READ_TWICE) if may_be_wrapped else [{}]
    return [Passage(name, first_line, lines, joints, wrapped) for joints in ways]
