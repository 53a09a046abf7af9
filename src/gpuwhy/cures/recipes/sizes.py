"""Steps with a number in them: the batch, the allocator's option, the growth, the RAM."""

import re

from gpuwhy.cures import advice
from gpuwhy.cures.command_line import CommandLine, Unspellable, setting_name
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.memory_kind import figures_of, steady_growth, stranded_bytes
from gpuwhy.knowledge import settings
from gpuwhy.model.findings import Step
from gpuwhy.model.units import show_duration, show_size

NO_USE = Step("the job does that already")


def halve_batch(situation: Situation) -> Step | None:
    batches, trains = situation.batches, situation.trains
    if not batches or batches[0].value == "1":
        return None
    batch = batches[0]
    old, name = int(batch.value or 0), setting_name(batch.flag)
    changes = {batch.flag: old // 2}
    text = f"lower the batch from {old} to {old // 2}"
    given = situation.words.find(*settings.ACCUMULATION)
    if trains and (steps := situation.numbers(settings.ACCUMULATION)):
        changes[steps[0].flag] = round(int(steps[0].value or 0) * old / (old // 2))
    elif trains and name in settings.ACCUMULATION_BESIDE and not given:
        dashes = batch.flag[: len(batch.flag) - len(batch.flag.lstrip("-"))]
        changes[dashes + settings.ACCUMULATION_BESIDE[name]] = round(old / (old // 2))
    for steps_flag, count in list(changes.items())[1:]:
        alike = "the same" if old % 2 == 0 or old == 3 else "about the same"
        text += f", with {steps_flag.lstrip('-+')} {count}, so that the effective batch stays {alike}"

    def edit(line: CommandLine) -> CommandLine:
        if not line.find(batch.flag):  # it was only printed, and may not be a flag at all
            raise Unspellable
        for flag, value in changes.items():
            line = line.with_setting(flag, str(value))
        return line

    return Step(text, None if batches[1:] else advice.edited(situation.incident, edit))


def beyond_the_batch(situation: Situation) -> Step | None:
    """At batch 1 with checkpointing, the activations are as small as they get."""
    if not (situation.saves_memory_by("batch") and situation.saves_memory_by("checkpointing")):
        return None
    return Step(
        "the batch is 1 and checkpointing is on, so shrink what no batch changes: use an 8-bit Adam optimizer or "
        "Adafactor, train LoRA adapters, or shard over more GPUs with FSDP or ZeRO"
    )


def defragment(situation: Situation) -> Step | None:
    incident, figures = situation.incident, figures_of(situation.incident)
    given = incident.variable("PYTORCH_CUDA_ALLOC_CONF") or incident.variable("PYTORCH_ALLOC_CONF")
    options = [each for each in (given.value if given else "").split(",") if re.fullmatch(r"\w+:[\w.]+", each)]
    is_old = figures.process_bytes is None and not figures.by_pid and "expandable_segments" not in incident.errors
    # Expandable segments cannot be passed between processes everywhere, and servers and their trainers do that.
    shares_tensors = situation.program_ids & {"vllm", "sglang", "verl"} or incident.called(r"multiprocessing[/\\]reduc")
    cannot_expand = is_old or shares_tensors or situation.places & {"windows", "wsl", "jetson"}
    option = "max_split_size_mb:128" if cannot_expand else "expandable_segments:True"
    if option in options or "expandable_segments:True" in options:
        return NO_USE
    kept = [each for each in options if each.partition(":")[0] != option.partition(":")[0]]
    return Step(
        f"{show_size(stranded_bytes(figures))} was reserved but unused, so the memory is fragmented: give the "
        f"allocator {option}",
        advice.rerun(incident, PYTORCH_CUDA_ALLOC_CONF=",".join([*kept, option])),
    )


def stop_growth(situation: Situation) -> Step | None:
    if situation.ledger or (growth := steady_growth(situation.incident)) is None:
        return None
    grew = (
        f"its memory grew steadily, from {show_size(growth.start_bytes)} to {show_size(growth.end_bytes)} in "
        f"{show_duration(growth.seconds)}, which is a leak"
    )
    if situation.is_finished:
        return Step(f"{grew}: update {situation.programs[0].name} and its plug-ins, and restart it between long runs")
    return Step(
        f"{grew}: find what is kept at every step, such as a list of losses or outputs, and keep loss.item() or "
        "x.detach().cpu() in its place"
    )


def more_ram(situation: Situation) -> Step | None:
    """Twice what Slurm was asked for."""
    for flag, name in (("--mem", "SLURM_MEM_PER_NODE"), ("--mem-per-cpu", "SLURM_MEM_PER_CPU")):
        variable, options = situation.incident.variable(name), situation.words.find(flag)
        asked = options[-1].value if options else variable and variable.value
        if size := re.fullmatch(r"([1-9]\d{0,8})([KMGT]?)B?", (asked or "").upper()):
            more = f"{flag}={int(size[1]) * 2}{size[2] or 'M'}"
            command = advice.edited(situation.incident, lambda line: line.with_launcher_option("srun", more))  # noqa: B023
            return Step(f"ask Slurm for more RAM: {more}, in place of {size[1]}{size[2] or 'M'}", command)
    return None


RECIPES = (halve_batch, beyond_the_batch, defragment, stop_growth, more_ram)
