"""Steps that put the job, or a part of it, on another card."""

import re

from gpuwhy.cures import advice
from gpuwhy.cures.command_line import CommandLine
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.failed_command import failed_command
from gpuwhy.diagnosis.fellow_processes import exposed_parameter_server
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.occupancy import occupancy
from gpuwhy.knowledge.gpu_variables import hides_every_gpu
from gpuwhy.knowledge.settings import GPU_COUNTS
from gpuwhy.model.facts import Device, Unknown
from gpuwhy.model.findings import ReportWarning, Step
from gpuwhy.model.units import GIB, show_size

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def _gpus_needed(situation: Situation) -> int | None:
    """None for a job that uses several, and does not say how many."""
    incident = situation.incident
    stated = [each.value for each in situation.words.find(*GPU_COUNTS) if re.fullmatch(r"\d{1,3}", each.value or "")]
    if stated:
        return int(stated[0] or 0)
    if incident.task and incident.task.gpus_requested:
        return incident.task.gpus_requested
    return None if incident.gpu or incident.fault.rank is not None or incident.called("parallel_apply") else 1


def _free_cards(incident: Incident) -> list[Device]:
    """Those that `gpuwhy run` would choose, at the latest look, and that are no smaller than the job's."""
    order = {"before": 0, "pasted": 1, "failure": 2, "now": 3}
    looks = sorted((each for each in incident.devices if each.total_bytes), key=lambda each: order[each.moment])
    least = (incident.card.total_bytes or 0) * 0.95 if incident.card else 0
    granted = incident.task.gpus or () if incident.task and incident.platform.scheduler else None
    return [
        card
        for index, card in {each.index: each for each in looks}.items()
        if index not in (None, incident.card_index)
        and (granted is None or index in granted)
        and (card.total_bytes or 0) >= least
        and (card.is_free if card.is_free is not None else card.used_bytes is not None and card.used_bytes < GIB)
    ]


def _through_run(incident: Incident, *options: str) -> str | None:
    """`gpuwhy run` chooses only among the cards in the variable, so the user's own choice has to go."""
    command = failed_command(incident)
    cards = {device.index for device in incident.devices if device.total_bytes}
    by_hand = incident.platform.scheduler is None and not (incident.task and cards <= set(incident.task.gpus or ()))

    def edit(line: CommandLine) -> CommandLine:
        return (line.without_variable(_VISIBLE) if by_hand else line).under_run(*options)

    line = advice.edited(incident, edit)
    is_exported = incident.variable(_VISIBLE) and command and (incident.task or _VISIBLE not in str(command))
    was_set_by_run = incident.task and incident.task.gpus_requested and command and not command.variables
    return line and (f"unset {_VISIBLE}; {line}" if by_hand and is_exported and not was_set_by_run else line)


def move_to_free_card(situation: Situation) -> Step | None:
    incident, count = situation.incident, _gpus_needed(situation)
    if any(warning.id == "launch.unreserved_gpu" for warning in incident.all(ReportWarning)):
        return Step(f"the job left the GPU reserved for it: stop its script or launcher from setting {_VISIBLE}")
    free = _free_cards(incident)
    if not count or len(free) < count:
        return None
    numbers = ",".join(str(card.index) for card in free[:count])
    which = f"GPU {numbers} was idle" if count == 1 else f"GPUs {numbers} were idle"
    if incident.task:
        return Step(f"{which}: let gpuwhy reserve a free card", _through_run(incident, "--gpus", str(count)))
    return Step(f"{which}: run there", advice.rerun(incident, **{_VISIBLE: numbers}))


def move_if_it_would_fit(situation: Situation) -> Step | None:
    """The job held most of the card, but a neighbour held what it lacked."""
    card = occupancy(situation.incident)
    if isinstance(card, Unknown) or not (card.own and card.wanted) or card.others < max(GIB, card.total * 0.04):
        return None
    step = move_to_free_card(situation) if card.own + card.siblings + card.wanted < card.total else None
    return step and step._replace(text=f"other jobs held {show_size(card.others)} of its card, and {step.text}")


def wait_for_a_card(situation: Situation) -> Step | None:
    count = _gpus_needed(situation)
    command = count and _through_run(situation.incident, "--gpus", str(count), "--wait")
    if not command:
        return None
    return Step("wait for a free GPU" if count == 1 else f"wait for {count} free GPUs", command)


def reserve_only_those_used(situation: Situation) -> Step | None:
    incident = situation.incident
    used = re.search(r"ran on only (\d{1,3}) of", incident.errors)
    if not (used and incident.task and incident.task.gpus_requested):
        return None
    command = advice.edited(incident, lambda line: line.under_run("--gpus", used[1]))
    return Step(f"or reserve only {used[1]}, and leave the rest to others", command)


def hide_from_parameter_server(situation: Situation) -> Step | None:
    if server := exposed_parameter_server(situation.incident):
        command = advice.edited(situation.incident, lambda line: line.with_variable(_VISIBLE, ""), server)
        return Step(f'hide the GPUs from each parameter server, with {_VISIBLE}=""', command)
    return None


def mend_visible_devices(situation: Situation) -> Step | None:
    incident = situation.incident
    visible = incident.variable(_VISIBLE)
    if visible is None or incident.platform.scheduler:
        return None
    meant = ",".join(re.findall(r"(?<![\w-])\d{1,2}\b", visible.value)) if hides_every_gpu(visible.value) else ""
    if meant:
        text = f"write {_VISIBLE} as plain numbers and commas, with no brackets or quotes inside it: {meant}"
        return Step(text, advice.rerun(incident, **{_VISIBLE: meant}))
    if visible.value == "0":
        return None
    return Step(f"list a GPU that exists in {_VISIBLE}; they count from 0", advice.rerun(incident, **{_VISIBLE: "0"}))


RECIPES = (
    move_to_free_card,
    move_if_it_would_fit,
    wait_for_a_card,
    reserve_only_those_used,
    hide_from_parameter_server,
    mend_visible_devices,
)
