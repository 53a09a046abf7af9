"""The GPU's memory ran out. The remedy depends on who held it."""

import re
from collections.abc import Iterable

from gpuwhy.causes import advice
from gpuwhy.causes.cause import UNKNOWN, Answer, Cause, answer
from gpuwhy.causes.incident import Incident, Setting
from gpuwhy.causes.occupancy import Occupancy, occupancy, out_of_memory, second_framework
from gpuwhy.causes.variables import hides_every_gpu, task_role
from gpuwhy.facts import Command, Reservation, Support, Unknown
from gpuwhy.findings import Step
from gpuwhy.units import GIB, show_size

_LIST_HOLDERS = "nvidia-smi --query-compute-apps=gpu_bus_id,pid,process_name,used_memory --format=csv"
_TINY_POOL = GIB * 5 // 4  # TensorFlow takes nearly all that is free, and no card that it supports is this small


def _of_card(incident: Incident, held: int, card: Occupancy) -> str:
    place = "" if incident.gpu is None else f" on GPU {incident.gpu}"
    return f"{show_size(held)} of {show_size(card.total)}{place}"


def _with(incident: Incident, card: Occupancy, support: Support, summary: str) -> Answer:
    failed = out_of_memory(incident)
    return Answer(support, summary, (*([failed.source] if failed else []), *card.evidence))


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
        return Answer("hinted", f"other processes held {_of_card(incident, card.others, card)}")
    if card.culprit == "others" or (failed and failed.symptom == "share_not_free"):
        whose = ", not part of this job," if card.measured else ""
        holder = f"{card.who}{whose}" if card.who else "something outside this process"
        return _with(incident, card, _strength(incident, card), f"{holder} held {_of_card(incident, card.others, card)}")
    if card.culprit is None:
        return _with(incident, card, "hinted", f"other processes held {_of_card(incident, card.others, card)}")
    if card.culprit != "own" and not card.measured:
        return UNKNOWN
    if card.own is None and not card.siblings:
        return Answer("contradicted", f"GPU {incident.card_index} had {show_size(card.total - card.others)} free without this job")
    if card.others > card.total * 0.25:
        return Answer("contradicted", "the job would not have fitted even with the card to itself")
    return Answer("contradicted", f"other jobs held only {show_size(card.others)} of the card")


def _taken_without_figures(incident: Incident) -> Answer:
    fault, failed = incident.fault, out_of_memory(incident)
    if tiny := _tiny_pool(incident):
        pool = show_size(tiny.pool_bytes or 0)
        return answer("supported", f"TensorFlow found only {pool} free when it started: something else held the card", tiny)
    if failed and failed.symptom == "share_not_free":
        return answer("supported", "another process was using the card as the server measured it", failed)
    if failed and failed.phase == "startup" and failed.library != "pool" and not fault.rank:
        return answer("supported", "there was no room even to start: the card was full before this process used it", failed)
    if failed and failed.library == "pool":
        return answer("hinted", "the framework could not get its usual share of the card at start", failed)
    if fault.gpu and incident.called("parallel_apply"):
        return answer("hinted", f"only the replica on GPU {fault.gpu} failed: another process may be using that card")
    if incident.called("parallel_apply") and incident.symptom == "handle_failed":
        return answer("hinted", "a replica failed as it first set up its GPU: one of the cards may be in use")
    return UNKNOWN


def _tiny_pool(incident: Incident) -> Reservation | None:
    pools = (each for each in incident.all(Reservation) if each.pool_bytes and each.gpu == (incident.gpu or 0))
    tiny = next((each for each in pools if (each.pool_bytes or 0) < _TINY_POOL), None)
    modern = not incident.capabilities or max(incident.capabilities) >= (6,)
    return tiny if modern and incident.framework == "tensorflow" else None


def _free_a_card(incident: Incident) -> Iterable[Step]:
    idle = [
        device.index
        for device in incident.devices
        if device.total_bytes and device.used_bytes is not None and device.used_bytes < GIB and device.index != incident.card_index
    ]  # fmt: skip
    count = 1 + max(incident.gpu or 0, incident.called("parallel_apply"))
    if idle and count == 1 and not incident.task:
        yield Step(f"GPU {idle[0]} was idle: run on it", advice.rerun(incident, CUDA_VISIBLE_DEVICES=str(idle[0])))
    if advice.on_windows(incident) or not (waiting := advice.wrapped(incident, "gpuwhy", "run", "--gpus", str(count), "--wait", "--")):
        yield Step("see who holds each card; end the process if it is yours, or list only idle cards in CUDA_VISIBLE_DEVICES", "nvidia-smi")
    else:
        yield Step("wait for a free GPU" if count == 1 else f"wait for {count} free GPUs", waiting)
        yield Step("if the holder is a leftover of yours, end it; a smaller batch will not help", _LIST_HOLDERS)


def _test_holders(incident: Incident) -> Step:
    text = "list who holds the GPUs just before the launch: a process on this job's card means that it is taken; none, that the fault is the job's own"
    return advice.replay_convolution(incident) or Step(text, _LIST_HOLDERS)


def exposed_parameter_server(setting: Setting) -> Command | None:
    """A parameter server that can see the GPUs, and shares its machine with a worker."""
    roles = [(task_role(command.words, dict(command.variables)), command) for command in setting.commands]
    workers = {_own_host(role, command) for role, command in roles if role in ("worker", "chief")}
    for role, command in roles:
        visible = dict(command.variables).get("CUDA_VISIBLE_DEVICES")
        if role == "ps" and (visible is None or not hides_every_gpu(visible)):
            hosts = workers or set(_listed_hosts(command, "worker"))
            if _own_host("ps", command) in hosts or None in hosts or (hosts and _own_host("ps", command) is None):
                return command
    return None


def _listed_hosts(command: Command, role: str) -> list[str]:
    listed = re.search(rf"--{role}_hosts[= ](\S+)", " ".join(command.words))
    return [address.rpartition(":")[0] for address in listed[1].split(",")] if listed else []


def _own_host(role: str | None, command: Command) -> str | None:
    hosts = _listed_hosts(command, role or "")
    index = re.search(r"--task_(?:index|id)[= ](\d{1,4})", " ".join(command.words))
    position = int(index[1]) if index else 0
    return hosts[position] if position < len(hosts) else None


def _sibling(incident: Incident) -> Answer:
    card, failed = occupancy(incident), out_of_memory(incident)
    if not isinstance(card, Unknown) and card.culprit == "siblings":
        holders = f"other processes of this job{f' (the largest, {card.who})' if card.who else ''}"
        return _with(incident, card, _strength(incident, card), f"{holders} held {_of_card(incident, card.siblings, card)}")
    if server := exposed_parameter_server(incident):
        summary = "a parameter server shares the machine and sees its GPUs, so it reserves their memory before the worker can"
        return answer("supported", summary, server)
    if not isinstance(card, Unknown) and card.own is not None and card.culprit == "own":
        return Answer("contradicted", f"other processes held only {show_size(card.siblings + card.others)} of the card")
    if failed and failed.phase == "startup" and incident.fault.rank and isinstance(card, Unknown):
        return answer("hinted", f"rank {incident.fault.rank} had no room to start: other ranks may be on the same card", failed)
    return UNKNOWN


def _one_process_a_card(incident: Incident) -> Iterable[Step]:
    if server := exposed_parameter_server(incident):
        yield Step("hide the GPUs from each parameter server", advice.spelt(incident, server, CUDA_VISIBLE_DEVICES=""))
        return
    if advice.base_framework(incident) == "torch":
        yield Step("give each rank its own card: call torch.cuda.set_device(local_rank) first, and load checkpoints with map_location='cpu'")
    else:
        yield Step("give each process its own card with CUDA_VISIBLE_DEVICES, or start fewer processes")
    yield Step(
        "where processes must share a card, stop TensorFlow and JAX from reserving it",
        advice.rerun(incident, TF_FORCE_GPU_ALLOW_GROWTH="true", XLA_PYTHON_CLIENT_PREALLOCATE="false"),
    )


def _preallocated(incident: Incident) -> Answer:
    card = occupancy(incident)
    if not isinstance(card, Unknown) and card.culprit == "pool":
        sign = second_framework(incident)
        summary = f"something else in this process, as TensorFlow or JAX does at start, held {_of_card(incident, card.pool, card)}"
        return Answer("supported", summary, (sign,) if sign else ())
    growth, lazy = incident.variable("TF_FORCE_GPU_ALLOW_GROWTH"), incident.variable("XLA_PYTHON_CLIENT_PREALLOCATE")
    setting = {"tensorflow": growth, "jax": lazy}.get(incident.framework or "")
    if setting and setting.value.lower() == ("true" if setting is growth else "false"):
        return Answer("contradicted", f"{setting.name}={setting.value} had turned preallocation off")
    if not isinstance(card, Unknown) and card.own is not None and incident.fault.allocation and not card.pool and card.culprit == "own":
        return Answer("contradicted", "nearly all that the process held was in the failing framework's own pool")
    if incident.fault.phase == "run" and incident.symptom == "gpu_oom":
        return UNKNOWN
    crowded = not isinstance(card, Unknown) and card.culprit in ("others", "siblings")
    reservation = next((each for each in incident.all(Reservation) if each.framework != "vllm"), None)
    if reservation and not (crowded or _tiny_pool(incident) or exposed_parameter_server(incident)):
        name = "JAX" if reservation.framework == "jax" else "TensorFlow"
        summary = f"{name} reserved {show_size(reservation.pool_bytes or 0)} at start, and left too little for a library that starts later"
        return answer("supported" if incident.symptom in ("handle_failed", "gpu_oom") else "hinted", summary, reservation)
    if sign := second_framework(incident):
        return Answer("hinted", "TensorFlow or JAX also started on the GPU in this process, and reserves most of it", (sign,))
    return UNKNOWN


def _grow_on_demand(incident: Incident) -> dict[str, str]:
    switches = {
        "tensorflow": {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
        "jax": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"},
        "paddle": {"FLAGS_allocator_strategy": "auto_growth"},
    }
    return switches.get(incident.framework or "", switches["jax"])


def _stop_reserving(incident: Incident) -> Iterable[Step]:
    yield Step("let it take memory only as it needs it", advice.rerun(incident, **_grow_on_demand(incident)))
    if incident.framework == "tensorflow":
        yield Step("before TensorFlow 1.13, set config.gpu_options.allow_growth = True in the session instead")


def _exhausted(incident: Incident) -> Answer:
    card, failed = occupancy(incident), out_of_memory(incident)
    if isinstance(card, Unknown):
        if failed and failed.phase == "run" and not _tiny_pool(incident) and not exposed_parameter_server(incident):
            sure = failed.library != "cuda" and failed.severity != "note" and incident.symptom != "handle_failed"
            return answer("supported" if sure else "hinted", _asked_for(failed.allocation and failed.allocation.wanted_bytes), failed)
        return answer("hinted", "", failed) if failed and failed is not incident.fault and failed.library != "pool" else UNKNOWN
    if card.culprit == "own" and failed:
        if card.own is None:
            return _with(incident, card, "supported", "the card was free for this job, and the job filled it")
        more = f" and asked for {show_size(card.wanted)} more" if card.wanted else ""
        alone = card.siblings + card.others < max(card.total * 0.15, 1.5 * GIB) or card.own + card.wanted > card.total
        return _with(incident, card, "shown" if alone else "supported", f"the job itself held {_of_card(incident, card.own, card)}{more}")
    if card.culprit is None and failed:
        return _with(incident, card, "hinted", f"the job itself held {_of_card(incident, card.own, card)}" if card.own else "")
    if card.own is not None and card.culprit not in ("own", None) and (card.own - card.pool < card.total / 4 or card.measured):
        return Answer("contradicted", f"the failing process's own work held only {show_size(card.own - card.pool)}")
    if card.culprit in ("others", "siblings") and card.measured:
        return Answer("contradicted", f"only {show_size(card.total - card.others - card.siblings)} of the card was left to it")
    if incident.symptom == "library_failed" and not failed and card.total - card.others > 8 * GIB and card.own is None:
        return Answer("contradicted", f"the card had {show_size(card.total - card.others)} free, and no allocation failed")
    return UNKNOWN


def _asked_for(wanted: int | None) -> str:
    return f"the job asked for {show_size(wanted)} more than its card could give" if wanted else ""


def _use_less(incident: Incident) -> Iterable[Step]:
    failed = out_of_memory(incident)
    figures = failed.allocation if failed else None
    if figures and figures.pool_bytes and figures.tensor_bytes and figures.wanted_bytes:
        unused = figures.pool_bytes - figures.tensor_bytes
        if unused + (figures.free_bytes or 0) > figures.wanted_bytes and unused > figures.pool_bytes / 10:
            given = incident.variable("PYTORCH_CUDA_ALLOC_CONF")
            kept = [option for option in (given.value if given else "").split(",") if re.fullmatch(r"(?!expand)\w+:[\w.]+", option)]
            old = advice.on_windows(incident) or figures.process_bytes is None and not figures.by_pid
            option = "max_split_size_mb:128" if old else "expandable_segments:True"
            yield Step(
                f"{show_size(unused)} was reserved but unused, so the memory is fragmented",
                advice.rerun(incident, PYTORCH_CUDA_ALLOC_CONF=",".join([*kept, option])),
            )
    if figures and figures.total_bytes and (figures.wanted_bytes or 0) > figures.total_bytes:
        yield Step("one tensor is larger than the whole card: look for a wrong shape or a broadcast at that line, or compute it in chunks")
    yield Step({
        "vllm": "lower --max-num-seqs or --max-model-len, quantise the model, or spread it with --tensor-parallel-size",
        "llama.cpp": "put fewer layers on the GPU (-ngl), shorten the context (-c), or use a smaller quantisation",
        "torch": "lower the batch size or sequence length, use mixed precision or gradient checkpointing, and evaluate under torch.no_grad()",
    }.get(incident.framework or "", "lower the batch size or input size, use mixed precision, or use a card with more memory"))  # fmt: skip


def _budget(incident: Incident) -> Answer | None:
    card = occupancy(incident)
    if incident.symptom == "share_not_free" and not isinstance(card, Unknown) and card.others < card.total * 0.12:
        return Answer("supported", f"the server asks for {show_size(card.wanted)}, and {show_size(card.total - card.others)} is all that a desktop or context leaves free")
    return None


def _fit_the_budget(incident: Incident) -> Iterable[Step]:
    if incident.symptom == "share_not_free":
        yield Step("ask for a smaller share", advice.with_flags(incident, "--gpu-memory-utilization", "0.8"))
    elif incident.framework == "vllm":
        fits = re.search(r"(?:maximum model length is |stored in KV cache \()(\d{1,9})", incident.fault.source.text)
        yield Step("shorten the context with --max-model-len" + (f" {fits[1]}" if fits else ""), advice.with_flags(incident, "--max-model-len", fits[1] if fits else "4096"))
        yield Step("or raise --gpu-memory-utilization, add --enforce-eager, or spread the model with --tensor-parallel-size")
    else:
        yield Step("raise the configured share (--mem-fraction-static, gpu_mem_limit), or shorten the context")


CAUSES = (
    Cause(
        "memory.taken", "another process holds this GPU's memory",
        "A process outside the job, such as a colleague's job, a notebook or a leftover run, had the card's memory. "
        "A smaller batch will not help.",
        _free_a_card, _test_holders, check=_taken, action="retry",
    ),
    Cause(
        "memory.sibling", "other processes of the same job hold this GPU's memory",
        "Several processes of the job landed on one card: every rank on GPU 0, several workers, or a parameter server "
        "beside its worker.",
        _one_process_a_card,
        lambda _: Step("list the GPUs' processes while the job starts: two of the job's on one card confirm it", _LIST_HOLDERS),
        check=_sibling,
    ),
    Cause(
        "memory.preallocated", "a framework in this process reserved nearly all of the GPU at start",
        "TensorFlow, JAX and some Paddle builds take most of the card when they start. cuDNN, cuBLAS or a second "
        "framework then finds none left.",
        _stop_reserving,
        lambda incident: Step("rerun with preallocation off: if the error goes, this was it", advice.rerun(incident, **_grow_on_demand(incident))),
        check=_preallocated,
    ),
    Cause(
        "memory.exhausted", "the job's own tensors outgrow the GPU",
        "The model, its batch, its cache or the gaps between them need more memory than the card has.",
        _use_less,
        lambda incident: advice.replay_convolution(incident)
        or Step("rerun with half the batch while watching the card: if it starts near empty and the job now passes, this was it", "nvidia-smi -l 1"),
        check=_exhausted,
    ),
    Cause(
        "memory.budget", "the server's share of the GPU is too small for what it must hold",
        "After the weights, the configured share of the card leaves too little cache for the context length asked for.",
        _fit_the_budget,
        lambda _: Step("check that nothing else is on the card, then start with a much shorter context", "nvidia-smi"),
        shown_by=("cache_too_small",), check=_budget,
    ),
)  # fmt: skip
