"""Every cure and every program is sound, and every cure of a message is its own test."""

import re
from pathlib import Path
from typing import get_args

import pytest

import gpuwhy
from gpuwhy.causes.registry import CAUSES
from gpuwhy.cures.recipes import RECIPES
from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.diagnosis.running_programs import programs_of
from gpuwhy.knowledge import cure_rows
from gpuwhy.knowledge.phases import JobPhase
from gpuwhy.knowledge.places import PLACE_MARKS
from gpuwhy.knowledge.programs import PROGRAMS
from gpuwhy.knowledge.waste import WASTE
from gpuwhy.logs.inputs import read_text
from gpuwhy.model.findings import MemoryKind
from gpuwhy.model.symptoms import Symptom

FILES = sorted(Path(cure_rows.FOLDER).iterdir())
PLACES = {*PLACE_MARKS, "slurm", "kubernetes", "container", "windows", "wsl", "macos", "linux", "ranks"}
ALLOWED = {
    "cause": {*CAUSES, *WASTE},
    "program": {*PROGRAMS, "finished", "code"},
    "not_program": {*PROGRAMS, "finished", "code"},
    "phase": get_args(JobPhase),
    "kind": (*get_args(MemoryKind), "unknown"),
    "platform": PLACES,
    "not_platform": PLACES,
    "vendor": ("nvidia", "amd", "apple"),
    "symptom": get_args(Symptom),
}
VALUES = {
    "subject", "program", "framework", "card", "capability", "cuda", "driver_cuda", "python_version", "kernel",
    "wanted", "total", "gpus", "free_share", "old", "new",
    "own_library", "own_path", "own_offset", "foreign_call", "crashed_package", "imported", "heap_user",
    "overflowed_in", "built_for_another_cpu", "mapped_file", "worker_line", "signal_sender",
}  # fmt: skip
ADVISES = {
    "batch": r"(?:lower|smaller|halve|reduce)[^;:.]{0,40}(?<!u)batch(?![-_]tokens|ed)",
    "checkpointing": r"(?:gradient|activation)[_ -]checkpointing|utils\.checkpoint",
}
PLACEHOLDER = r"(?<![{$%])\{([a-z_]+)\}(?!\})"


def blocks_of(file):
    return [b"\n" + block for block in file.read_bytes().split(b"[[cure]]\n")[1:]]


def problems_of(block, is_general):
    row = cure_rows.row_of(block)
    for key, allowed in ALLOWED.items():
        yield from (f"unknown {key} {name}" for name in getattr(row, key) if name not in allowed)
    for key in (*ALLOWED, "message"):
        if cure_rows.listed(block, key) != set(getattr(row, key)):
            yield f"`{key}` must be on one line, with no escapes"
    templates = [row.text, row.command, *row.set.values(), *row.env.values(), *row.launcher.values(), *row.install]
    known = VALUES | set(re.compile(row.pattern).groupindex)
    yield from (f"unknown {{{name}}}" for name in re.findall(PLACEHOLDER, " ".join(templates)) if name not in known)
    edits = row.set or row.halve or row.double or row.unset or row.env or row.launcher
    checks = {
        "it needs a cause or a message": row.cause or row.message,
        "it needs a text or a known recipe, and not both": bool(row.text) != (row.recipe in RECIPES),
        "its text is too long, or ends in a full stop": len(row.text) < 300 and not row.text.endswith("."),
        "it has more than one sort of command": sum(map(bool, (edits, row.install, row.command))) < 2,
        "its tests must come last": cure_rows.row_of(block, with_tests=False) == row._replace(example=(), near_miss=""),
        "it needs a source": row.source or is_general,
        "it needs an example and a near miss": not (row.message or row.frames) or (row.example and row.near_miss),
        "its command may do harm": not re.search(r"rm -r|--force-reinstall|pkill|killall|kill -9", row.command),
        "advice on a batch or on checkpointing needs that topic, to be left out where the job does so": all(
            row.topic == topic or "memory.exhausted" not in row.cause or not re.search(words, row.text)
            for topic, words in ADVISES.items()
        ),
        "an install goes through `install`": not re.search(r"pip3? install", row.command),
        "a framework is installed by the recipe": not any(
            re.match(r"(?:torch|vllm|jax|tensorflow|paddlepaddle)(?![\w-])", name) for name in row.install
        ),
    }
    yield from (problem for problem, holds in checks.items() if not holds)


def is_given(row, log, among):
    if row.is_test:
        steps = [finding.next_test for finding in gpuwhy.explain(text=log).findings if finding.next_test]
    elif set(row.cause).intersection(WASTE):
        steps = [
            step for each in gpuwhy.explain(text=log).warnings if each.id in row.cause for step in each.fix[:among]
        ]
    else:
        steps = [step for finding in gpuwhy.explain(text=log).findings[:1] for step in finding.fix[:among]]
    parts = re.split(PLACEHOLDER, row.text)[::2]
    pattern = ".*".join(re.escape(part.replace("{{", "{").replace("}}", "}")) for part in parts)
    return any(re.fullmatch(pattern if row.text else ".*", step.text) for step in steps)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_rows_are_well_formed(file):
    found = [
        f"{problem}: {block[:160].decode(errors='replace')!r}"
        for block in blocks_of(file)
        for problem in problems_of(block, file.stem.startswith("general_"))
    ]
    assert blocks_of(file) and not found, "\n".join(found)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_example_gets_its_cure_and_no_near_miss_does(file):
    wrong = []
    for row in map(cure_rows.row_of, blocks_of(file)):
        for example in row.example:
            if not is_given(row, example, 4 if row.rank == "last" else 2):
                got = [
                    (each.cause, [step.text[:70] for step in each.fix])
                    for each in gpuwhy.explain(text=example).findings[:1]
                ]
                wrong.append(f"not given: {row.text[:60] or row.recipe!r} for {example[-90:]!r}, which gets {got}")
        if row.near_miss and row.text and is_given(row, row.near_miss, 4):
            wrong.append(f"given to its near miss: {row.text[:60]!r}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("program", [each for each in PROGRAMS.values() if each.example], ids=lambda each: each.id)
def test_a_program_is_recognised_in_its_example(program):
    assert program in programs_of(incident_of(read_text(program.example, "log")))
    assert set(program.hides) <= set(PROGRAMS)


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("vendor", ["nvidia", "amd", "apple"])
@pytest.mark.parametrize("user", ["code", "finished"])
def test_every_cause_has_a_cure_for_any_job(cause, vendor, user):
    def always_applies(row):
        narrow = row._replace(cause=(), program=(), vendor=(), text="", topic="", rank="usual", source="")
        plain = narrow._replace(command="", launcher={}, alone=False, recipe="") == cure_rows.CureRow()
        names = set(re.findall(PLACEHOLDER, row.text)) - {"framework"}
        return plain and not names and row.recipe in ("", "mend") and vendor in (row.vendor or (vendor,))

    rows = map(cure_rows.row_of, cure_rows.blocks_for(cause, frozenset({user}), "", is_test=False))
    assert any(always_applies(row) for row in rows if cause in row.cause)
