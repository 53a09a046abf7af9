"""The cures: one row for each, in `cures/*.toml`. docs/cures.md describes a row."""

import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from gpuwhy.knowledge.toml_rows import QUOTED, blocks_in, parsed

FOLDER = os.path.join(os.path.dirname(__file__), "cures")
Names = tuple[str, ...]


class CureRow(NamedTuple):
    cause: Names = ()
    message: Names = ()
    pattern: str = ""
    frames: str = ""
    program: Names = ()
    not_program: Names = ()
    phase: Names = ()
    kind: Names = ()
    platform: Names = ()
    not_platform: Names = ()
    vendor: Names = ()
    symptom: Names = ()
    card: str = ""
    below: str = ""
    at_least: str = ""
    version: Mapping[str, str] = {}
    needs: Names = ()
    already: Names = ()

    text: str = ""
    set: Mapping[str, str] = {}
    halve: Names = ()
    double: Names = ()
    toward: Literal["lower", "higher"] | None = None
    unset: Names = ()
    env: Mapping[str, str] = {}
    launcher: Mapping[str, str] = {}
    install: Names = ()
    command: str = ""
    recipe: str = ""

    topic: str = ""
    rank: Literal["first", "usual", "last", "fallback"] = "usual"
    alone: bool = False
    is_test: bool = False
    source: str = ""
    example: Names = ()
    near_miss: str = ""


_LISTS = [name for name, default in CureRow._field_defaults.items() if default == ()]


@cache
def blocks() -> list[bytes]:
    return [b"\n" + block for block in blocks_in(FOLDER, "cure")]


@cache
def row_of(block: bytes, *, with_tests: bool = True) -> CureRow:
    """Its example and its near miss come last."""
    return CureRow(**parsed(block if with_tests else block.partition(b"\nexample = ")[0], *_LISTS))


@cache
def listed(block: bytes, key: str) -> frozenset[str]:
    """The entries of a key that stands on one line, read without parsing the row."""
    if (start := block.find(f"\n{key} = ".encode())) < 0:
        return frozenset()
    return frozenset(quoted[1:-1] for quoted in QUOTED.findall(block[start : block.find(b"\n", start + 1)].decode()))


def blocks_for(cause: str, programs: frozenset[str], errors: str, *, is_test: bool) -> list[bytes]:
    """Those whose `cause`, `program` and `message` hold, in the order of their files."""
    places, lowered = _places(cause, programs, is_test), errors.lower()
    said = {"", *_said(re.sub(r"\d+", "0", lowered)), *filter(lowered.__contains__, _messages()[1])}
    return [blocks()[place] for place in sorted({place for message in said for place in places.get(message, ())})]


@lru_cache(maxsize=200)  # many jobs' errors differ only in their figures
def _said(errors: str) -> list[str]:
    return list(filter(errors.__contains__, _messages()[0]))


@cache
def _messages() -> tuple[list[str], list[str]]:
    """In lower case: those without a digit, and those with one."""
    every = {quoted[1:-1] for quoted in QUOTED.findall(b"\n".join(_lines("message")).decode().lower())}
    numbered = set(filter(re.compile(r"\d").search, every))
    return list(every - numbered), list(numbered)


@lru_cache(maxsize=500)  # a cluster's jobs fail in few ways
def _places(cause: str, programs: frozenset[str], is_test: bool) -> dict[str, list[int]]:
    """Of the rows, by each message in lower case; by "" for a row that asks for none."""
    its_programs, name = _lines("program"), cause.encode()
    named = [f"{quote}{program}{quote}".encode() for program in programs for quote in "'\""]
    holding = {b""} | {line for line in set(its_programs) if any(map(line.__contains__, named))}
    places: dict[str, list[int]] = {}
    for place, (block, program, causes) in enumerate(zip(blocks(), its_programs, _lines("cause"), strict=True)):
        fits = program in holding and (not causes or (name in causes and cause in listed(block, "cause")))
        if fits and (b"\nis_test = true" in block) == is_test:
            for message in listed(block, "message") or ("",):
                places.setdefault(message.lower(), []).append(place)
    return places


@cache
def _lines(key: str) -> list[bytes]:
    """For each row, the value of a key that stands on one line; empty if it has none."""
    opening = f"\n{key} = ".encode()
    return [block.partition(opening)[2].partition(b"\n")[0] for block in blocks()]
