"""Chooses the rows that fit a finding, and puts them in order."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from gpuwhy.cures.row_steps import NO_USE, step_of
from gpuwhy.cures.situation import Situation
from gpuwhy.knowledge.cure_rows import CureRow, blocks_for, listed, row_of
from gpuwhy.model.facts import Build
from gpuwhy.model.findings import Step
from gpuwhy.model.units import parse_version

MOST_FIXES = 4
_WEIGHTS = {
    "message": 100, "frames": 100, "kind": 24, "phase": 20, "program": 10, "platform": 6, "vendor": 4, "version": 3,
    "pattern": 2, "symptom": 2, "card": 2, "below": 2, "at_least": 2, "needs": 2,
}  # fmt: skip
_NAMES: dict[str, Callable[[Situation], Collection[str | None]]] = {
    "not_program": lambda situation: situation.program_ids,
    "not_platform": lambda situation: situation.places,
    "platform": lambda situation: situation.places,
    "vendor": lambda situation: (situation.vendor,),
    "symptom": lambda situation: (situation.incident.symptom,),
    "phase": lambda situation: (situation.phase,),
    "kind": lambda situation: (situation.kind or "unknown",),
}
_RANKS = {"first": 1000, "usual": 0, "fallback": -500, "last": -1000}
_NOTHING_LEFT = Step("the job already does what usually fixes this: search the program's issues for its message")
_OF_ANY_PROGRAMS_PHASE = 8  # less than any row that names the program
_OF_THE_CATALOGUE, _OF_THE_CATALOGUE_IN_ANOTHERS_WORDS = 19, 9


class Fit(NamedTuple):
    weight: float
    row: CureRow
    values: Mapping[str, str] = {}  # what its pattern captured


def fixes(situation: Situation, cause: str, *, is_first: bool = True, own_cure: str | None = None) -> list[Step]:
    """`own_cure` is that of the message, or of the known defect."""
    fits = [fit for fit in _fitting(situation, cause, is_test=False) if fit.row.cause or is_first]
    if own_cure and not any(fit.row.message for fit in fits):
        literal = CureRow(text=own_cure.replace("{", "{{").replace("}", "}}"))
        is_theirs = situation.is_finished and situation.incident.fault.framework not in situation.program_ids
        fits.append(Fit(_OF_THE_CATALOGUE_IN_ANOTHERS_WORDS if is_theirs else _OF_THE_CATALOGUE, literal))
    steps: list[Step] = []
    topics: set[str] = set()
    least = float("-inf")
    for fit in sorted(fits, key=lambda fit: -fit.weight):
        row = fit.row
        if len(steps) == MOST_FIXES or fit.weight < least:
            break
        if row.rank == "fallback" and steps:
            continue
        if row.topic in topics or (cause == "memory.exhausted" and situation.has_no_use_for(row.topic)):
            continue
        step = step_of(row, situation, fit.values)
        if step and row.topic:  # also when the job does it already, so that no other row says it
            topics.add(row.topic)
        if step and step is not NO_USE and not any(_says_the_same(step, each) for each in steps):
            steps.append(step)
            least = fit.weight if row.alone else least
    return steps or [_NOTHING_LEFT]


def next_test(situation: Situation, cause: str) -> Step | None:
    """In place of the cause's usual test, for a program or a platform that cannot run that."""
    fits = sorted(_fitting(situation, cause, is_test=True), key=lambda fit: -fit.weight)
    steps = (step_of(fit.row, situation, fit.values) for fit in fits)
    return next((step for step in steps if step and step is not NO_USE), None)


def _says_the_same(step: Step, other: Step) -> bool:
    """Rows of different programs may each name the one cure."""
    if step.command and step.command == other.command:
        return True
    words, others = (set(re.findall(r"\w{4,}", each.text.lower())) for each in (step, other))
    return len(words & others) > len(words) * 0.6 and (step.command is None or other.command is not None)


def _fitting(situation: Situation, cause: str, *, is_test: bool) -> Iterator[Fit]:
    for block in blocks_for(cause, situation.program_ids, situation.incident.errors, is_test=is_test):
        if _names_hold(block, situation):
            row = row_of(block, with_tests=False)
            if _details_hold(row, situation) and (match := re.search(row.pattern, situation.incident.errors)):
                captured = {name: value for name, value in match.groupdict().items() if value}
                yield Fit(_weight(row, situation), row, captured)


def _names_hold(block: bytes, situation: Situation) -> bool:
    """Most rows fail here, before they are parsed."""
    return all(names.isdisjoint(_NAMES[key](situation)) == key.startswith("not_") for key, names in _naming(block))


@cache
def _naming(block: bytes) -> list[tuple[str, frozenset[str]]]:
    return [(key, names) for key in _NAMES if (names := listed(block, key))]


def _weight(row: CureRow, situation: Situation) -> float:
    said = {key for key in _WEIGHTS if getattr(row, key)}
    said -= {"vendor"} if row.vendor == ("nvidia",) else set()
    is_for_any = not set(row.program) - {"code", "finished"}
    weights = _WEIGHTS | ({"program": 1, "phase": _OF_ANY_PROGRAMS_PHASE} if is_for_any else {})
    in_front = any(program.id in row.program for program in situation.programs[:1])
    ties = bool(row.source) / 2  # a general row has none
    return _RANKS[row.rank] + sum(weights[key] for key in said) + 3 * in_front + ties


def _details_hold(row: CureRow, situation: Situation) -> bool:
    incident = situation.incident
    cards = list(incident.capabilities)
    return (
        (not row.frames or any(re.search(row.frames, call) for call in incident.calls))
        and (not row.card or any(re.search(row.card, device.name or "") for device in incident.devices))
        and (not row.below or any(card < parse_version(row.below) for card in cards))
        and (not row.at_least or any(card >= parse_version(row.at_least) for card in cards))
        and all(_has_version(situation, name, start) for name, start in row.version.items())
        and (not row.needs or any(map(situation.does, row.needs)))
    )


def _has_version(situation: Situation, name: str, start: str) -> bool:
    incident, wanted = situation.incident, parse_version(start)
    package = incident.package(re.escape(name))
    versions = [package and package.version, *(each.version for each in incident.all(Build) if each.framework == name)]
    return any(parse_version(version)[: len(wanted)] == wanted for version in versions if version)
