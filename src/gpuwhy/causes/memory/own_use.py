"""The failing process used up the GPU's memory itself."""

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import UNKNOWN, Answer, Cause, answer
from gpuwhy.diagnosis.fellow_processes import exposed_parameter_server
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.memory_kind import figures_of
from gpuwhy.diagnosis.occupancy import (
    memory_lines,
    occupancy,
    of_card,
    out_of_memory,
    second_framework,
    tiny_pool,
    with_figures,
)
from gpuwhy.model.facts import Allocation, Fault, Reservation, Support, Unknown
from gpuwhy.model.findings import Evidence, Step
from gpuwhy.model.units import GIB, MIB, show_size


def _crowded_out(incident: Incident) -> Evidence | None:
    """An allocation outside the pool that a framework is known to have reserved, with no figures to go by."""
    fault = incident.fault
    outside = incident.symptom == "gpu_oom" and fault.library != "pool" and fault.phase != "startup"
    unmeasured = isinstance(occupancy(incident), Unknown) and not tiny_pool(incident)
    return second_framework(incident) if outside and unmeasured and incident.all(Reservation) else None


def _preallocated(incident: Incident) -> Answer:
    card = occupancy(incident)
    if not isinstance(card, Unknown) and card.culprit == "pool":
        sign = second_framework(incident)
        summary = (
            "something else in this process, as TensorFlow or JAX does at start, held "
            f"{of_card(incident, card.pool, card)}"
        )
        return Answer("supported", summary, (sign,) if sign else ())
    growth, lazy = incident.variable("TF_FORCE_GPU_ALLOW_GROWTH"), incident.variable("XLA_PYTHON_CLIENT_PREALLOCATE")
    setting = {"tensorflow": growth, "jax": lazy}.get(incident.framework or "")
    if setting and setting.value.lower() == ("true" if setting is growth else "false"):
        return Answer("contradicted", f"{setting.name}={setting.value} had turned preallocation off")
    if (
        not isinstance(card, Unknown)
        and card.own is not None
        and incident.fault.allocation
        and not card.pool
        and card.culprit == "own"
    ):
        return Answer("contradicted", "nearly all that the process held was in the failing framework's own pool")
    if sign := _crowded_out(incident):
        return Answer(
            "supported", "TensorFlow or JAX reserved the card at start, and another library then ran out", (sign,)
        )
    if incident.fault.phase == "run" and incident.symptom == "gpu_oom":
        return UNKNOWN
    crowded = not isinstance(card, Unknown) and card.culprit in ("others", "siblings")
    reservation = next((each for each in incident.all(Reservation) if each.framework != "vllm"), None)
    if reservation and not (crowded or tiny_pool(incident) or exposed_parameter_server(incident)):
        name = "JAX" if reservation.framework == "jax" else "TensorFlow"
        summary = (
            f"{name} reserved {show_size(reservation.pool_bytes or 0)} at start, and left too little for a library "
            "that starts later"
        )
        return answer(
            "supported" if incident.symptom in ("handle_failed", "gpu_oom") else "hinted", summary, reservation
        )
    if sign := second_framework(incident):
        return Answer(
            "hinted", "TensorFlow or JAX also started on the GPU in this process, and reserves most of it", (sign,)
        )
    return UNKNOWN


def _grow_on_demand(incident: Incident) -> dict[str, str]:
    switches = {
        "tensorflow": {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
        "jax": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"},
        "paddle": {"FLAGS_allocator_strategy": "auto_growth"},
    }
    return switches.get(incident.framework or "", switches["jax"])


def _exhausted(incident: Incident) -> Answer:
    found, ledger = _by_the_cards_figures(incident), incident.ledger
    if ledger is None or incident.asked_the_absurd or _cap(incident):
        return found
    total = figures_of(incident).total_bytes or (incident.card and incident.card.total_bytes)
    if total and ledger.room_bytes > total * 0.7 and (ledger.census.framework == "jax" or found.support == "supported"):
        found = found._replace(support="shown")
    return _with_ledger(incident, found) if found.support in ("shown", "supported") else found


def _with_ledger(incident: Incident, found: Answer, lead: str = "") -> Answer:
    if (ledger := incident.ledger) is None:
        return found
    from gpuwhy.causes.memory.ledger_summary import evidence_of, place_of, summary_of

    summary = summary_of(ledger)
    return found._replace(
        summary=lead + summary if summary else found.summary,
        evidence=(*found.evidence[:1], evidence_of(ledger)),
        where=place_of(ledger),
    )


def _by_the_cards_figures(incident: Incident) -> Answer:
    card, failed = occupancy(incident), out_of_memory(incident)
    if incident.asked_the_absurd:
        return UNKNOWN
    if isinstance(card, Unknown) and (noted := memory_lines(incident)) and noted[0] == "own":
        return answer("supported", f"the job had left itself only {show_size(noted[1].free_bytes)}", noted[1], failed)
    if isinstance(card, Unknown):
        return _exhausted_without_figures(incident, failed) if failed else UNKNOWN
    if card.culprit == "own" and failed:
        if card.own is None:
            return with_figures(incident, card, "supported", "the card was free for this job, and the job filled it")
        more = f" and asked for {show_size(card.wanted)} more" if card.wanted else ""
        alone = card.siblings + card.others < max(card.total * 0.15, 1.5 * GIB) or card.own + card.wanted > card.total
        return with_figures(
            incident,
            card,
            "shown" if alone else "supported",
            f"the job itself held {of_card(incident, card.own, card)}{more}",
        )
    if card.culprit == "own" and card.measured and card.own and card.total - card.own - card.others < 2 * GIB:
        return with_figures(
            incident,
            card,
            "supported",
            f"the job itself held {of_card(incident, card.own, card)}, which left a library no room",
        )
    if card.culprit is None and failed:
        return with_figures(
            incident, card, "hinted", f"the job itself held {of_card(incident, card.own, card)}" if card.own else ""
        )
    if (
        card.own is not None
        and card.culprit not in ("own", None)
        and (card.own - card.pool < card.total / 4 or card.measured)
    ):
        return Answer("contradicted", f"the failing process's own work held only {show_size(card.own - card.pool)}")
    if card.culprit in ("others", "siblings") and card.measured:
        return Answer(
            "contradicted", f"only {show_size(card.total - card.others - card.siblings)} of the card was left to it"
        )
    if incident.symptom == "library_failed" and not failed and card.total - card.others > 8 * GIB and card.own is None:
        return Answer(
            "contradicted", f"the card had {show_size(card.total - card.others)} free, and no allocation failed"
        )
    return UNKNOWN


def _exhausted_without_figures(incident: Incident, failed: Fault) -> Answer:
    if failed.event is not incident.fault.event and failed.event.emitter in ("python", "fallback"):
        return answer("supported", "the job had already run out of GPU memory, and gone on with what was left", failed)
    if incident.had_worked and failed.phase is None and incident.symptom == "gpu_oom":
        return answer("supported", "the job had been working on this card, and then found no room", failed)
    if failed.phase != "run" or tiny_pool(incident) or exposed_parameter_server(incident):
        behind_a_status = failed is not incident.fault and failed.library != "pool"
        return answer("hinted", "", failed) if behind_a_status else UNKNOWN
    figures = failed.allocation or Allocation()
    if figures.total_bytes and (figures.wanted_bytes or 0) < 32 * MIB:
        return UNKNOWN  # only the whole card's use, after a tiny request, fits a neighbour as well
    own_pool = failed.library != "cuda" and failed.weight != "clue" and incident.symptom != "handle_failed"
    support: Support = "supported" if own_pool and not _crowded_out(incident) else "hinted"
    return answer(support, _asked_for(figures.wanted_bytes), failed)


def _asked_for(wanted: int | None) -> str:
    return f"the job asked for {show_size(wanted)} more than its card could give" if wanted else ""


def _cap(incident: Incident) -> Allocation | None:
    """The figures, if the job's own cap refused what the card could have given."""
    figures = incident.fault.allocation
    if not (figures and figures.cap_bytes):
        return None
    return figures if figures.free_bytes is None or figures.free_bytes > (figures.wanted_bytes or 0) else None


def _budget(incident: Incident) -> Answer | None:
    if figures := _cap(incident):
        capped = f"the job allowed itself only {show_size(figures.cap_bytes or 0)}"
        if figures.free_bytes is None:
            return Answer("shown" if incident.framework == "cupy" else "supported", capped)
        found = Answer("shown", f"{capped}, and {show_size(figures.free_bytes)} of the card was free")
        return _with_ledger(incident, found, f"{capped}: ")
    card = occupancy(incident)
    if incident.symptom == "share_not_free" and not isinstance(card, Unknown) and card.others < card.total * 0.12:
        return Answer(
            "supported",
            f"the server asks for {show_size(card.wanted)}, and {show_size(card.total - card.others)} is all "
            "that a desktop or context leaves free",
        )
    return None


CAUSES = (
    Cause(
        "memory.preallocated",
        "a framework in this process reserved nearly all of the GPU at start",
        "TensorFlow, JAX and some Paddle builds take most of the card when they start. cuDNN, cuBLAS or a second "
        "framework then finds none left.",
        lambda incident: Step(
            "rerun with preallocation off: if the error goes, this was it",
            advice.rerun(incident, **_grow_on_demand(incident)),
        ),
        check=_preallocated,
    ),
    Cause(
        "memory.exhausted",
        "the job's own tensors outgrow the GPU",
        "The model, its batch, its cache or the gaps between them need more memory than the card has.",
        lambda incident: (
            advice.replay_convolution(incident)
            or Step(
                "rerun with half the batch while watching the card: if it starts near empty and the job now "
                "passes, this was it",
                "nvidia-smi -l 1",
            )
        ),
        check=_exhausted,
    ),
    Cause(
        "memory.budget",
        "the job's share of the GPU is too small for what it must hold",
        "The job may use only a set share of the card. In a server, that leaves too little cache after the weights.",
        lambda _: Step("check that nothing else is on the card, then start with a much shorter context", "nvidia-smi"),
        shown_by=("cache_too_small",),
        check=_budget,
    ),
)
