"""The labels that wandb, Hydra and `gpuwhy run` keep beside a job's output."""

import json
import os
import re
import sys
from collections.abc import Mapping
from datetime import datetime, timezone

from gpuwhy.jobs import settings
from gpuwhy.jobs.values import nodes_of
from gpuwhy.logs.run_folders import METADATA_FILE, REQUIREMENTS_FILE, read_run_file
from gpuwhy.model.errors import InputError
from gpuwhy.model.facts import Fact
from gpuwhy.model.survey import Labels, Pairs
from gpuwhy.record.load import load_record
from gpuwhy.record.run_facts import GPU_PACKAGE

_LARGEST = 1 << 20

Noted = dict[str, list[Fact]]  # by the path of each file that was read


def of_wandb(folder: str) -> tuple[Labels, Noted]:
    for path in (os.path.join(folder, "files", METADATA_FILE), os.path.join(folder, METADATA_FILE)):
        if text := _text(path):
            return _of_metadata(folder, text), {path: read_run_file(path, text)}
    return Labels(), {}


def _of_metadata(folder: str, text: str) -> Labels:
    try:
        noted = json.loads(text)
        started = re.match(r"[\d-]+T[\d:]+", noted.get("startedAt", ""))
        runtime = re.search(r'"_?runtime": ?(\d{1,9})', _text(folder, "files", "wandb-summary.json"))
        program = os.path.basename(noted.get("program", ""))
        own = Labels(
            user=_word(noted.get("username")),
            name=program or None,
            nodes=nodes_of(noted.get("host", "")),
            started=started and datetime.fromisoformat(started[0]).replace(tzinfo=timezone.utc).timestamp(),
            seconds=runtime and int(runtime[1]),
            sweep=os.path.join(os.path.dirname(folder), program),
            settings=settings.from_words(list(map(str, noted.get("args", ())))),
        )
        slurm = {f"SLURM_{name.upper()}": str(value) for name, value in noted.get("slurm", {}).items()}
        return of_variables(slurm).filled_from(own)
    except (ValueError, RecursionError, TypeError, AttributeError):
        return Labels()


def requirements_in(folder: str) -> tuple[Noted, Pairs]:
    """Of a wandb run. The versions that jobs are compared by are more than those that a verdict asks about."""
    path = os.path.join(folder, "files", REQUIREMENTS_FILE)
    text = _text(path)
    names = ((name.lower().replace("_", "-"), pin) for name, pin in re.findall(r"(?m)^([\w.-]+)==([\w.]+)", text))
    versions = tuple((sys.intern(name), sys.intern(version)) for name, version in names if GPU_PACKAGE.match(name))
    return {path: read_run_file(path, text)} if text else {}, versions


def of_hydra(folder: str) -> Labels:
    config = _text(folder, ".hydra", "hydra.yaml")
    job = dict(re.findall(r"(?m)^    (name|id): '?([\w.-]+)", config.partition("\n  job:\n")[2][:2000]))
    is_submitted = "submitit" in config or "_" in job.get("id", "")  # else its id is its number in the sweep
    is_scheduled = is_submitted and re.fullmatch(r"\d+(?:_\d+)?", job.get("id", ""))
    overrides = re.findall(r"(?m)^- '?(.+?)'?\r?$", _text(folder, ".hydra", "overrides.yaml"))
    parent = os.path.dirname(folder)
    return Labels(
        job["id"] if is_scheduled else None,
        "slurm" if is_scheduled else None,
        name=job.get("name"),
        sweep=parent if "id" in job or os.path.basename(folder).isdigit() else os.path.dirname(parent),
        settings=settings.from_words(overrides),
    )


def of_record(folder: str) -> tuple[Labels, str | None, int | None]:
    """Also the launch that it is a task of, and its rank there."""
    try:
        record = load_record(folder, ("command", "started", "seconds", "host", "task", "variables", "cards", "visible"))
    except InputError:
        return Labels(), None, None
    script = next((word for word in record.command if word.endswith((".py", ".sh"))), "".join(record.command[:1]))
    uuids = {card.gpu: card.uuid for card in record.cards}
    own = Labels(
        name=os.path.basename(script) or None,
        nodes=nodes_of(record.host.name or ""),
        cards=tuple(filter(None, map(uuids.get, record.visible or ()))),
        gpus=None if record.visible is None else len(record.visible),
        started=record.started,
        seconds=record.seconds,
        sweep=os.path.join(os.path.dirname(folder), os.path.basename(script)),
        settings=settings.from_words(record.command[1:]),
    )
    return own.filled_from(of_variables(record.variables)), record.task.launch, record.task.rank


def of_variables(variables: Mapping[str, str]) -> Labels:
    """Slurm's."""
    array, task = (variables.get(f"SLURM_ARRAY_{name}_ID", "") for name in ("JOB", "TASK"))
    job = f"{array}_{task}" if array and task else variables.get("SLURM_JOB_ID") or variables.get("SLURM_JOBID", "")
    if not re.fullmatch(r"\d{1,10}(?:_\d{1,7})?", job):
        return Labels()
    nodes = nodes_of(variables.get("SLURM_JOB_NODELIST") or variables.get("SLURM_NODELIST", ""))
    cards = re.findall(r"\d{1,3}", variables.get("SLURM_JOB_GPUS", ""))[:64]
    user, gpus = _word(variables.get("SLURM_JOB_USER")), len(cards) * max(len(nodes), 1) or None
    return Labels(job, "slurm", user, None, nodes, tuple(cards) if len(nodes) == 1 else (), gpus)


def _word(value: object) -> str | None:
    return value[:64] if isinstance(value, str) and value else None


def _text(*parts: str) -> str:
    path = os.path.join(*parts)
    try:
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST)
    except OSError:
        return ""
