"""Experiments that put the job on other GPUs. It always sees as many as before, since it may ask for one by number."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from gpuwhy.host.gpus import Gpu
from gpuwhy.host.visibility import exposing, order_is_known, visible_gpus
from gpuwhy.model.facts import Assessment
from gpuwhy.model.findings import Unchecked
from gpuwhy.prove.case import Case, Reading
from gpuwhy.prove.experiment import Experiment
from gpuwhy.prove.trial import Change, Trial
from gpuwhy.record.gpu_facts import show_holder

_OF_A_CARD = ("hardware.fault", "memory.taken")


class Layout(NamedTuple):
    visible: list[Gpu]  # in the job's order
    used: list[Gpu]
    failing: Gpu
    is_known: bool  # that it is the failing one, and not only the first


def layout_of(case: Case) -> Layout | None:
    snapshot, variables, named = case.cards.snapshot, case.job.variables, case.incident.fault.gpu
    visible = visible_gpus(snapshot, variables)
    used = [gpu for gpu in snapshot.gpus if gpu.position in case.control.used]
    if not visible or any(gpu.mig or gpu.instances or (gpu.uuid or "").startswith("MIG-") for gpu in visible):
        return None
    if not order_is_known(snapshot, variables):
        if len(used) != 1 or named:
            return None
        visible = [used[0], *(gpu for gpu in visible if gpu not in used)][: len(visible)]
    if any(gpu not in visible for gpu in used) or (named or 0) >= len(visible):
        return None  # the job chooses its GPUs for itself
    failing = used[0] if named is None and len(used) == 1 else visible[named or 0]
    used = used if failing in used else [*used, failing]
    return Layout(visible, used, failing, named is not None or len(visible) == 1 or len(case.control.used) == 1)


def other_cards(case: Case) -> Iterator[Experiment | Unchecked]:
    layout = layout_of(case)
    if layout is None:
        return
    busy = [gpu for gpu in layout.used if gpu.position in case.control.neighbours]
    spare = [gpu for gpu in case.cards.idle if gpu.position not in {each.position for each in layout.used}]
    spare = [gpu for gpu in spare if not (gpu.uuid or "").startswith("MIG-")]
    spare.sort(key=lambda gpu: gpu.name != layout.failing.name)  # the same model changes the least
    if busy and len(spare) >= len(busy):
        yield _replacement(case, layout, busy, spare)
    suspects = [layout.failing] if layout.is_known or len(spare) < len(layout.used) else layout.used
    if spare:
        yield _replacement(case, layout, suspects, spare)
    if spare and len(suspects) == 1 and spare[0].name == layout.failing.name != spare[-1].name:
        yield _replacement(case, layout, suspects, spare[::-1])._replace(promise=0.5)
    if not spare and any(map(case.weight, _OF_A_CARD)):
        yield Unchecked("another GPU", "no other is idle, among those that this shell may use")


def _replacement(case: Case, layout: Layout, old: Sequence[Gpu], spare: Sequence[Gpu]) -> Experiment:
    new = spare[: len(old)]
    trades = {one.uuid: other for pair in zip(old, new, strict=True) for one, other in (pair, pair[::-1])}
    shown = [trades.get(gpu.uuid, gpu) for gpu in layout.visible]
    neighbours = [case.control.neighbours[gpu.position] for gpu in old if gpu.position in case.control.neighbours]
    label = f"{'idle ' if neighbours else ''}{_names(new)} in place of {_names(old)}"
    causes = differences_of_cards(case, old, new) + (() if layout.is_known else ("device.placement",))
    meaning = f"the job fails on {_names(old)}, and passes on {_names(new)}, " + (
        f"which it does not share with {show_holder(neighbours[0])}" if neighbours else "an idle card of the same model"
    )
    return Experiment(
        Change(label, exposing(case.cards.snapshot, shown), gpus=tuple(gpu.position for gpu in new)),
        causes,
        read=partial(_read_move, layout, shown),
        promise=3,
        meaning=meaning,
    )


def differences_of_cards(case: Case, old: Sequence[Gpu], new: Sequence[Gpu]) -> tuple[str, ...]:
    """The causes that a move between these cards could cure."""
    causes = []
    if any(gpu.position in case.control.neighbours for gpu in old):
        causes += ["memory.taken", *(["device.exclusive"] if any(gpu.compute_mode != "default" for gpu in old) else [])]
        if case.points_at("memory.taken", "supported") and len(causes) == 1:
            return ("memory.taken",)  # the card was measured to be full, which is the nearer explanation
    for one, other in zip(old, new, strict=True):
        if one.capability != other.capability:
            causes += ["stack.arch", "device.unsupported"]
        if one.name != other.name:
            causes += ["stack.known_bug"]
        if (one.free_bytes or 0) < (other.free_bytes or 0) and (one.display or one.total_bytes != other.total_bytes):
            causes += ["memory.exhausted"]
        if one.display and not other.display:
            causes += ["hardware.watchdog"]
        if one.compute_mode != other.compute_mode:
            causes += ["device.exclusive"]
    if len(case.control.used) > 1:
        causes += ["dist.p2p"]  # another card has other links
    return tuple(dict.fromkeys([*causes, "hardware.fault"]))


def another_order(case: Case) -> Iterator[Experiment]:
    layout = layout_of(case)
    if layout is None or len(layout.used) < 2:
        return
    following = {gpu.uuid: layout.used[index - 1] for index, gpu in enumerate(layout.used)}
    shown = [following.get(gpu.uuid, gpu) for gpu in layout.visible]
    label = f"the same GPUs in the order {', '.join(str(gpu.position) for gpu in shown)}"
    causes = ("device.placement", "memory.taken", "memory.exhausted", "hardware.fault", "stack.known_bug")
    read = partial(_read_move, layout, shown)
    yield Experiment(Change(label, exposing(case.cards.snapshot, shown)), causes, read=read, promise=1.5)


def _read_move(layout: Layout, shown: list[Gpu], case: Case, trial: Trial) -> Reading | None:
    if not (trial.incident and trial.failure and trial.failure.is_same(case.failure) and layout.is_known):
        return None
    named, old = trial.incident.fault.gpu, layout.failing
    if not trial.used <= {gpu.position for gpu in shown}:
        return Reading("nothing: the job chooses its GPUs for itself")
    if named is not None and named < len(shown):
        now = shown[named]
    elif len(trial.used) == 1 or len(shown) == 1:
        now = case.cards.at(min(trial.used)) if trial.used else shown[0]
    else:
        return None
    if now.position == old.position:
        showed = f"the failure followed GPU {old.position} to its new number"
        held = old.position in case.control.neighbours
        causes = [cause for cause in _OF_A_CARD[:: -1 if held else 1][: 1 + held] if case.is_suspect(cause)]
        return Reading(showed, tuple(Assessment(cause, "hinted", showed) for cause in causes))
    why = f"it fails in the same way on GPU {now.position}"
    refuted = _OF_A_CARD[: 1 if now.position in trial.neighbours else 2]
    assessments = [Assessment(cause, "contradicted", why) for cause in refuted if case.is_suspect(cause)]
    was_seen_there = trial.used == {now.position}
    beyond_doubt = tuple(assessments) if was_seen_there else ()
    if named and case.is_suspect("device.placement"):
        assessments.append(
            Assessment("device.placement", "hinted", f"the job's device {named} fails, whichever card it is")
        )
    return Reading(f"not the card: {why}", tuple(assessments), disproves=beyond_doubt)


def _names(gpus: Sequence[Gpu]) -> str:
    return f"GPU{'s' * (len(gpus) > 1)} {', '.join(str(gpu.position) for gpu in gpus)}"


DEFINITIONS = (other_cards, another_order)
