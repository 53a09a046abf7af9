"""Makes text from a log safe to show, and short enough to read."""

import re

CUT = "..."
_SEARCHED = 20_000  # characters of one quotation in which to look for what matters
_STYLE_CODE = r"\x1b\[[0-9;?]{0,40}[A-Za-z]"
_ALARM = r"(?i)error|assert|fail|fatal|out.of.memory|_status_|illegal|invalid|killed|time.?out|timed out|xid|cancel"
_TOKEN = r"\w[\w.]{2,}\w|\d+"


def printable(text: str) -> str:
    """One line that cannot move the cursor, restyle a terminal or reorder what follows it."""
    if text.isprintable():
        return text
    return "".join(map(_visible, re.sub(_STYLE_CODE, "", text)))


def printable_command(command: str) -> str:
    """As `printable`, but a line break or a tab in a quoted argument is part of the command."""
    return "".join(character if character in "\n\t" else _visible(character) for character in command)


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else character.encode("unicode_escape").decode("ascii")


def clip(text: str, width: int) -> str:
    """The start of `text`, ending at a word if one is near."""
    if len(text) <= width:
        return text
    kept = text[: max(width - len(CUT), 1)]
    space = kept.rfind(" ", max(len(kept) - 15, 1))
    return (kept if space < 0 else kept[:space]) + CUT


def clip_start(text: str, width: int) -> str:
    """The end of `text`, which is what tells one path from another."""
    return text if len(text) <= width else CUT + text[len(CUT) - width :]


def cut_around(text: str, width: int, about: str = "") -> str:
    """The part of a long line that holds the most words of alarm, and of the claim that it is quoted for."""
    if len(text) <= width:
        return text
    text = text[:_SEARCHED]
    claimed = set(re.findall(_TOKEN, about))
    marks = [(match.start(), match.end(), 2) for match in re.finditer(_ALARM, text)]
    marks += [(match.start(), match.end(), 1) for match in re.finditer(_TOKEN, text) if match[0] in claimed]
    marks = sorted(marks)[:200]
    room = width - 2 * len(CUT)

    def weight(start: int) -> int:
        return sum(points for begin, end, points in marks if start <= begin and end <= start + room)

    starts = [0, *(_word_start(text, begin) for begin, _, _ in marks)]
    start = min(max(starts, key=weight), len(text) - room)
    start = _next_word(text, start)
    return clip(text, width) if start <= len(CUT) else CUT + clip(text[start:], width - len(CUT))


def _word_start(text: str, position: int) -> int:
    earliest = max(position - 40, 0)
    return max(text.rfind(" ", earliest, position) + 1, earliest)


def _next_word(text: str, position: int) -> int:
    space = text.find(" ", max(position - 1, 0), position + 6)
    return position if space < 0 or position <= 0 else space + 1
