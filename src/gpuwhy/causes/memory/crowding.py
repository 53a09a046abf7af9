"""Other processes held the GPU's memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import UNKNOWN, Answer, Cause, Remark, answer, blocker, by_part
from gpuwhy.diagnosis.fellow_processes import exposed_parameter_server, fellows_on_the_card
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.occupancy import (
    Occupancy,
    memory_lines,
    occupancy,
    of_card,
    out_of_memory,
    tiny_pool,
    with_figures,
)
from gpuwhy.model.facts import Support, Unknown
from gpuwhy.model.findings import Step
from gpuwhy.model.units import GIB, MIB, show_size

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.machine_state import GpuState

_LIST_HOLDERS = "nvidia-smi --query-compute-apps=gpu_bus_id,pid,process_name,used_memory --format=csv"

_NO_FIT = "the job would not have fitted even with the card to itself"


def _only(held: int, card: Occupancy) -> str:
    if card.is_estimate and held < GIB:
        return "little or none of the card"
    return f"only {show_size(held)} of the card" if held >= MIB else "none of the card"


def _strength(incident: Incident, card: Occupancy) -> Support:
    """A crowded card shows the cause only if memory is what failed."""
    if out_of_memory(incident):
        return "shown" if card.measured else "supported"
    nearly_full = card.total - card.others - card.siblings < max(1.5 * GIB, card.total * 0.04)
    return "supported" if nearly_full or incident.symptom == "handle_failed" else "hinted"


def _taken(incident: Incident) -> Answer:
    card, failed = occupancy(incident), out_of_memory(incident)
    if isinstance(card, Unknown):
        return _taken_without_figures(incident)
    if failed and failed.symptom == "share_not_free" and card.others < card.total * 0.12:
        return Answer("hinted", f"other processes held {of_card(incident, card.others, card)}")
    if card.culprit == "others" or (failed and failed.symptom == "share_not_free"):
        whose = ", not part of this job," if card.measured else ""
        holder = f"{card.who}{whose}" if card.who else "something outside this process"
        return with_figures(
            incident, card, _strength(incident, card), f"{holder} held {of_card(incident, card.others, card)}"
        )
    if card.culprit is None and card.others > card.total * 0.1:
        return with_figures(incident, card, "hinted", f"other processes held {of_card(incident, card.others, card)}")
    if card.culprit not in ("own", None) and not card.measured:
        return UNKNOWN
    if card.own is None and not card.siblings:
        return Answer(
            "contradicted", f"GPU {incident.card_index} had {show_size(card.total - card.others)} free without this job"
        )
    if card.others > card.total * 0.25:
        return Answer("contradicted", _NO_FIT)
    return Answer("contradicted", f"other jobs held {_only(card.others, card)}")


def _taken_without_figures(incident: Incident) -> Answer:
    fault, failed = incident.fault, out_of_memory(incident)
    if fellows_on_the_card(incident):
        return UNKNOWN
    if (noted := memory_lines(incident)) and noted[0] == "others":
        free = show_size(noted[1].free_bytes)
        return answer(
            "supported", f"the job found only {free} free before it began: something else held the card", noted[1]
        )
    if tiny := tiny_pool(incident):
        pool = show_size(tiny.pool_bytes or 0)
        return answer(
            "supported", f"TensorFlow found only {pool} free when it started: something else held the card", tiny
        )
    if failed and failed.symptom == "share_not_free":
        return answer("supported", "another process was using the card as the server measured it", failed)
    if failed and failed.phase == "startup" and failed.library != "pool" and fault.rank is None:
        return answer(
            "supported", "there was no room even to start: the card was full before this process used it", failed
        )
    figures = failed.allocation if failed else None
    if figures and figures.total_bytes and figures.wanted_bytes and figures.wanted_bytes < MIB:
        return answer("hinted", f"the card was too full even for {figures.wanted_bytes:,} bytes", failed)
    if (
        failed
        and failed.library == "cuda"
        and incident.framework == "torch"
        and failed.phase is None
        and not incident.had_worked
    ):
        summary = "CUDA itself found no room, where PyTorch's own allocations say how much they tried to take"
        return answer("hinted", summary, failed)
    if failed and failed.library == "pool":
        return answer("hinted", "the framework could not get its usual share of the card at start", failed)
    if fault.gpu and incident.called("parallel_apply"):
        return answer("hinted", f"only the replica on GPU {fault.gpu} failed: another process may be using that card")
    if incident.called("parallel_apply") and incident.symptom == "handle_failed":
        return answer("hinted", "a replica failed as it first set up its GPU: one of the cards may be in use")
    return UNKNOWN


def _test_holders(incident: Incident) -> Step:
    text = (
        "list who holds the GPUs just before the launch: a process on this job's card means that it is taken; none, "
        "that the fault is the job's own"
    )
    return advice.replay_convolution(incident) or Step(text, _LIST_HOLDERS)


def _full(_: Readiness, gpu: GpuState) -> Iterator[Remark]:
    if gpu.is_full:
        room = f"{show_size(gpu.free_bytes or 0)} of {show_size(gpu.total_bytes or 0)} is free"
        summary = f"{gpu.label} is full: " + (f"{gpu.who}, and {room}" if gpu.users else room)
        yield blocker(summary, gpu.holding, advice.QUEUE, where=gpu.where, action="retry")


def _sibling(incident: Incident) -> Answer:
    card, failed = occupancy(incident), out_of_memory(incident)
    if not isinstance(card, Unknown) and card.culprit == "siblings":
        holders = f"other processes of this job{f' (the largest, {card.who})' if card.who else ''}"
        return with_figures(
            incident, card, _strength(incident, card), f"{holders} held {of_card(incident, card.siblings, card)}"
        )
    if server := exposed_parameter_server(incident):
        summary = (
            "a parameter server shares the machine and sees its GPUs, so it reserves their memory before the worker can"
        )
        return answer("supported", summary, server)
    if not isinstance(card, Unknown) and card.own is not None and card.culprit == "own":
        beside = card.siblings + card.others
        return Answer(
            "contradicted", _NO_FIT if beside > card.total * 0.25 else f"other processes held {_only(beside, card)}"
        )
    if isinstance(card, Unknown) and (fellows := fellows_on_the_card(incident)):
        at_start = incident.fault.phase in ("startup", "handle")
        summary = "this is one of several processes of the job, and nothing gives each a card of its own"
        return Answer("supported" if at_start else "hinted", summary, (fellows,))
    if isinstance(card, Unknown) and failed and failed.phase == "startup" and incident.fault.rank is not None:
        return answer("hinted", "this is one of several ranks, which may all be on the same card", failed)
    return UNKNOWN


CAUSES = (
    Cause(
        "memory.taken",
        "another process holds this GPU's memory",
        "A process outside the job, such as a colleague's job, a notebook or a leftover run, had the card's memory. "
        "A smaller batch will not help.",
        _test_holders,
        check=_taken,
        action="retry",
        inspect=by_part(gpu=_full),
    ),
    Cause(
        "memory.sibling",
        "other processes of the same job hold this GPU's memory",
        "Several processes of the job landed on one card: every rank on GPU 0, several workers, or a parameter server "
        "beside its worker.",
        lambda _: Step(
            "list the GPUs' processes while the job starts: two of the job's on one card confirm it", _LIST_HOLDERS
        ),
        check=_sibling,
    ),
)
