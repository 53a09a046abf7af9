"""How many workers to give a data loader that a GPU waits for."""

import re

from gpuwhy.cures import advice
from gpuwhy.cures.command_line import CommandLine
from gpuwhy.cures.situation import Situation
from gpuwhy.knowledge.settings import LOADER_WORKERS
from gpuwhy.model.findings import Step

_MOST_WORKERS = 16  # each holds a copy of the data set, and two batches
_OF_TRAINER = "--dataloader_num_workers"


def more_workers(situation: Situation) -> Step | None:
    """One core is left for the loop. Workers that only wait for reads need no core each."""
    incident, seen = situation.incident, situation.incident.errors
    found = re.search(r" (no|\d{1,4}) worker.*\((\d{1,6})[.\d]* cores? allowed\)", seen)
    if found is None or "too few free cores" in seen:
        return None
    now, cores = 0 if found[1] == "no" else int(found[1]), int(found[2])
    wanted = min(max(4 * now, 2 * cores) if "waiting for reads" in seen else max(cores - 1, now + 1), _MOST_WORKERS)
    if wanted <= now:
        return None
    given = [each for each in situation.words.find(*LOADER_WORKERS) if (each.value or "").isdigit()]
    flag = given[-1].flag if given else _OF_TRAINER if situation.words.find("--per_device_train_batch_size") else None

    def edit(line: CommandLine) -> CommandLine:
        return line.with_setting(flag or "", str(wanted))

    if "under Trainer" in seen:
        text = f"set dataloader_num_workers={wanted} in TrainingArguments, so that batches are made ahead of the GPU"
    elif "under DataLoader" in seen or flag or now:
        text = (
            f"give the DataLoader num_workers={wanted} and pin_memory=True, so that batches are made ahead of the GPU"
        )
    else:
        text = f"make the batches ahead of the GPU, in other processes, as a DataLoader with num_workers={wanted} does"
    return Step(text, advice.edited(incident, edit) if flag else None)


RECIPES = (more_workers,)
