"""Folders and files that trackers and schedulers make for each run: which is the newest, and what in it is a log."""

import os
import re
import shlex
from collections.abc import Sequence

from gpuwhy.model.event_types import Event
from gpuwhy.model.facts import Command, Device, Fact, Fault, Package
from gpuwhy.model.findings import Background, Evidence

WANDB_RUN = r"(?:offline-)?run-(\d{8}_\d{6})-[\w-]+"
# The group orders the runs: wandb's, Lightning's, Hydra's days and times, and Slurm's own names.
_RUNS = (
    WANDB_RUN,
    r"version_(\d{1,9})",
    r"(\d{4}-\d\d-\d\d(?:[_T]\d\d-?\d\d-?\d\d)?)",
    r"(\d\d-\d\d-\d\d)",
    r"slurm[-_](\d{1,12})(?:_\d+)?\.(?:out|err)",
)
METADATA_FILE, REQUIREMENTS_FILE = RUN_FILES = ("wandb-metadata.json", "requirements.txt")
_WANDB_LINKS = ("latest-run", "debug.log", "debug-internal.log")  # beside the runs, to the newest
_WANDB_KEPT = ("files", "logs", "output.log", "debug.log", "debug-internal.log", *RUN_FILES)
_MOST_PACKAGES = 2000


def older_runs(folder: str, names: Sequence[str]) -> tuple[set[str], list[Fact]]:
    """The entries of a folder that belong to earlier runs, and a note that says so."""
    for pattern in _RUNS:
        runs = {name: int(re.sub(r"\D", "", match[1])) for name in names if (match := re.fullmatch(pattern, name))}
        newest = max(runs, key=runs.__getitem__, default="")
        older = {name for name, place in runs.items() if place < runs[newest]}
        notes: list[Fact] = []
        if older:
            count = len(set(runs.values()))
            note = f"{folder} holds {count} runs, and only the newest was judged: {newest}; --jobs judges them all"
            notes = [Background(notes=(note,))]
        if runs:
            return older | set(_WANDB_LINKS) if pattern is WANDB_RUN else older, notes
    return set(), []


def is_trackers_own(path: str) -> bool:
    """wandb keeps the job's settings, code and diffs beside its output."""
    inside = re.search(rf"{WANDB_RUN}[/\\](.+)", path)
    return bool(inside and not set(re.split(r"[/\\]", inside[2])).issubset(_WANDB_KEPT))


def only_the_exit(path: str, facts: list[Fact]) -> list[Fact]:
    """wandb's own logs hold its own troubles, and of the job only its exit status."""
    if os.path.basename(path) not in ("debug.log", "debug-internal.log"):
        return facts
    events = [fact.event if isinstance(fact, Fault) else fact for fact in facts]
    exits = [
        fact for fact, event in zip(facts, events, strict=True) if isinstance(event, Event) and event.emitter == "wandb"
    ]
    return exits if exits or "run-" in path or "wandb" in path else facts


def read_run_file(path: str, text: str) -> list[Fact]:
    """The command, the GPU and the packages that wandb noted."""
    if os.path.basename(path) == REQUIREMENTS_FILE:
        rows = enumerate(text.split("\n")[:_MOST_PACKAGES], 1)
        pinned = (
            (line, re.match(r"((?:torch|jax|tensorflow|vllm|triton|nvidia-)[\w-]*)==(\S+)", row)) for line, row in rows
        )
        return [Package(Evidence(path, line, pin[0]), pin[1].replace("_", "-"), pin[2]) for line, pin in pinned if pin]
    import json

    def quote(key: str) -> Evidence:
        start = text.find(f'"{key}"')
        return Evidence(path, text.count("\n", 0, start) + 1, text[start:].partition("\n")[0][:200])

    try:
        noted = json.loads(text)
        program, card = noted.get("program", ""), noted.get("gpu")
        facts: list[Fact] = [Device(quote("gpu"), None, card)] if isinstance(card, str) else []
        if program.endswith(".py") or program.startswith("-m "):
            words = shlex.split(program) if program.startswith("-m ") else [program]
            own = ("python", *words, *map(str, noted.get("args", ())))
            facts.append(Command(quote("program"), own, is_whole=False))  # its launcher and variables are not noted
        return facts
    except (ValueError, RecursionError, TypeError, AttributeError):
        return []
