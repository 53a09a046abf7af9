"""Long stretches of text that look drawn at random. Any may be a secret, unless it is known to be harmless."""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import lru_cache

from gpuwhy.report.redaction.randomness import SEGMENT, random_parts
from gpuwhy.report.redaction.rules import Private

_SHORTEST = 16
_SHORTEST_IF_CUT = 8  # what is left of a token, where a long line was cut
_CUT_MARKS = ("…", "...")
_COMMIT = 40
_FEWEST_DIFFERENT = 5  # characters; padding repeats one
_BITS_A_SEGMENT = 6  # of evidence, for text in many short segments
_MEAN_SEGMENT = 6  # an experiment's or a kernel's name has shorter ones, base64 longer

_RUN = re.compile(rf"[A-Za-z0-9_+/!@#$%^&*-]{{{_SHORTEST_IF_CUT},}}={{0,2}}")
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = re.compile(rf"(?<![A-Za-z0-9])(?:(?:0x)?(?:[0-9a-f]{{16,}}|[0-9A-F]{{16,}})|{_UUID})(?![A-Za-z0-9])")
_NUMBER = re.compile(r"0x\w{16}|(?i:0000|ffff)\w{12}|\d{1,20}e?\d{0,3}")  # of 64 bits: a pointer, a count, a fraction
_PLAIN = re.compile(r"[A-Z]?[a-z]{3,}\d{0,2}|[A-Z]{3,}")
# A mangled symbol of C++ or Rust, or one of the kernels of AMD's Tensile.
_SYMBOL = re.compile(r"(?<![A-Za-z0-9])(?:_{1,2}Z(?:(?:[A-Z]{1,4}|N?K?St)?\d{1,3}[A-Za-z_]|N?K?S[a-z])|Cijk_A)[\w$]*")
_BEFORE_A_HASH = re.compile(
    r"(?:GPU|MIG)-$|\d\+$|::$|\.html#\w+$|\.git@$|(?i:(?:gpu|cuda|device).{0,200}uuid"
    r"|(?<![a-z])(?:commit|revision|rev|git|sha(?:1|256)?|md5|digest|checksum|build.?id)(?:[ _-]?(?:hash|id|sha|sum))?"
    r")\W{1,4}$"
)
_BEFORE_A_COMMIT = re.compile(r"(?:(?<!\S)(?!\S*://)\S*|/(?:snapshots|resolve|blob|tree|commits?|archive|raw))[/\\]$")
_IN_A_CACHE = re.compile(
    r"[/\\](?:\.cache|torchinductor\w*|inductor_cache|\.?triton|blobs|nix/store|spack|bazel\w*)[/\\][\w./\\+-]*$"
)


def find(line: str) -> Iterator[Private]:
    for run in _RUN.finditer(line):
        is_cut = line.startswith(_CUT_MARKS, run.end()) or line.endswith(_CUT_MARKS, 0, run.start())
        for start, end in _random_stretches(run[0], _SHORTEST_IF_CUT if is_cut else _SHORTEST):
            start, end = start + run.start(), end + run.start()
            if not _is_harmless(line[max(start - 300, 0) : start], line[start:end]):
                yield Private("token", start, end)


def _is_harmless(before: str, token: str) -> bool:
    is_a_hash = re.fullmatch(r"(?:g|git|h)?[0-9a-fA-F-]+", token)
    if _IN_A_CACHE.search(before) or (is_a_hash and _BEFORE_A_HASH.search(before)):
        return True
    return bool(is_a_hash and len(token) == _COMMIT and _BEFORE_A_COMMIT.search(before))


@lru_cache(maxsize=4096)
def _random_stretches(whole: str, shortest: int) -> tuple[tuple[int, int], ...]:
    if len(whole) < shortest:
        return ()
    run = _SYMBOL.sub(_blank, whole)
    in_hex = [match.span() for match in _HEX.finditer(run) if not _NUMBER.fullmatch(match[0])]
    run = _HEX.sub(_blank, run)
    mixed, segments = [], [each.span() for each in SEGMENT.finditer(run)]
    for heavy in random_parts(run, shortest // 2):
        start, end = _widened(run, segments, heavy.start, heavy.end)
        if end - start >= shortest and _is_one(run[start:end], heavy.bits):
            mixed.append((start, end))
    return tuple((start, end) for start, end in mixed + in_hex if len(set(whole[start:end])) >= _FEWEST_DIFFERENT)


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _is_one(text: str, bits: float) -> bool:
    """One token, which may come in groups of one length, and not a name or a path made of short ones."""
    lengths = [len(segment) for segment in SEGMENT.findall(text)]
    if max(lengths) >= _SHORTEST or len(set(lengths)) == 1:
        return True
    mean = sum(lengths) / len(lengths)
    if text in (text.lower(), text.upper()):
        return mean >= _MEAN_SEGMENT and "/" not in text
    return mean >= _MEAN_SEGMENT or bits >= _BITS_A_SEGMENT * len(lengths) or bool(re.search(r"[+!@#$%^&*]", text))


def _widened(run: str, segments: list[tuple[int, int]], start: int, end: int) -> tuple[int, int]:
    """To whole segments, and over the joins of base64 as far as the next plain word."""
    first, last = bisect(segments, (start + 1,)) - 1, bisect(segments, (end,)) - 1

    def goes_on(place: int, join: str) -> bool:
        return len(join) < 4 and " " not in join and not _PLAIN.fullmatch(run, *segments[place])

    if re.search("[a-z]", run[start:end]) and re.search("[A-Z]", run[start:end]):
        while first and goes_on(first - 1, run[segments[first - 1][1] : segments[first][0]]):
            first -= 1
        while last + 1 < len(segments) and goes_on(last + 1, run[segments[last][1] : segments[last + 1][0]]):
            last += 1
    padding = run[segments[last][1] :]
    return segments[first][0], segments[last][1] + (len(padding) if not padding.strip("=") else 0)
