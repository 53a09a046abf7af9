"""Fills in a fault: who reported it, in what phase, and the figures that its row captures."""

import contextlib
from typing import Any, NamedTuple

from gpuwhy.knowledge.catalogue import Row
from gpuwhy.logs.events import Span
from gpuwhy.logs.names import kernel_name
from gpuwhy.logs.signature import AFTER, Hit, compiled
from gpuwhy.model.event_types import Event
from gpuwhy.model.facts import Allocation, Collective, Fault, Phase
from gpuwhy.model.symptoms import Symptom
from gpuwhy.model.units import parse_size

_CLAUSES = r"[.:;!] |\] "
_FIGURES = ("wanted", "total", "free", "used", "tensors", "pool", "spare", "process", "cap")
_STARTUP_CALLS = {"_lazy_init", "set_device", "mem_get_info", "_apply", "convert", "__init__", "_cuda", "init", "to"}
_HANDLE_CALLS = r"flatten_parameters|init_dropout|init_rnn_descriptor|get_handle|CuDNNHandle"
_FRAMEWORKS = r"-packages[/\\](vllm|torch|tensorflow|paddle|jax|cupy|onnxruntime)(?:_core|lib|_backends)?[/\\]"


class Reading(NamedTuple):
    row: Row
    hit: Hit
    length: int  # of the literal


def fault_of(event: Event, symptom: Symptom, **details: Any) -> Fault:
    process = event.process
    known: dict[str, Any] = {
        "rank": process.rank,
        "local_rank": process.local_rank,
        "host": process.host,
        "pid": process.pid,
    }
    known |= {"gpu": process.gpu, "frames": event.frames, "source": event.source}
    fields: dict[str, Any] = known | {name: value for name, value in details.items() if value is not None}
    fields |= {"phase": _phase(event, details.get("phase")), "framework": _framework(event, details.get("framework"))}
    return Fault(symptom, event, **fields)


def fault_from_row(span: Span, reading: Reading, changes: dict[str, str]) -> Fault:
    row, hit = reading.row, reading.hit
    flat, values = hit.passage.flat, dict(hit.groups)
    text = flat[max(hit.passage.line_start(hit.start), hit.start - 900) : hit.end + AFTER]
    text = text[: len(text) - len(flat[hit.end : hit.end + AFTER].partition(flat[hit.start :][: reading.length])[2])]
    for name, pattern in row.fields.items():
        if name != "holders" and (match := compiled(pattern).search(text)):
            values[name] = match[match.lastindex or 0]
    holders = compiled(row.fields["holders"]).findall(text) if "holders" in row.fields else []
    numbers = {name: int(value) for name, value in values.items() if value.isascii() and value.isdigit()}
    assert row.symptom
    # cuBLAS says ALLOC_FAILED for any error while it starts.
    symptom = "handle_failed" if "at_handle" in values and row.symptom in ("gpu_oom", "library_failed") else row.symptom
    kernel = values.get("kernel") and kernel_name(values["kernel"])
    shared = hit.origin.framework if row.framework in (None, "tensorflow", "jax") else None  # they share messages
    details: dict[str, Any] = {
        "level": row.level, "specificity": row.specificity, "library": row.library, "source": hit.source,
        "framework": shared or row.framework, "phase": "handle" if "at_handle" in values else row.phase,
        "subject": values.get("subject"), "host": values.get("host"), "blamed_rank": numbers.get("blamed"),
        "kernel": None if kernel in ("unknown", "operator", "lambda") else kernel or None,
        "allocation": _allocation(values, holders, symptom), "collective": _collective(values, numbers),
        "words": _clause(hit, reading.length), "says": _filled(row.says, values), "cure": _filled(row.cure, values),
        **{name: numbers.get(name) for name in ("rank", "pid", "gpu")},
    }  # fmt: skip
    if details["rank"] is None and span.event.process.rank is None:  # in a group of its own, it may have another
        details["rank"] = numbers.get("own_rank")
    return fault_of(span.event, symptom, **(details | changes))


def _clause(hit: Hit, length: int) -> str:
    passage = hit.passage
    rest = passage.flat[hit.start + length : min(passage.line_end(passage.piece_at(hit.start)), hit.start + 200)]
    before = hit.line_before()
    before = before[-60:].partition(" ")[2] if len(before) > 60 else before
    opening, closing = compiled(_CLAUSES).split(before)[-1], compiled(_CLAUSES).split(rest)[0]
    return (opening + passage.flat[hit.start : hit.start + length] + closing).strip(" .")


def _filled(template: str | None, values: dict[str, str]) -> str | None:
    with contextlib.suppress(KeyError):
        return template and template.format_map(values)
    return None


def _allocation(values: dict[str, str], holders: list[tuple[str, str]], symptom: Symptom) -> Allocation | None:
    sizes = {}
    for name in values.keys() & _FIGURES:
        with contextlib.suppress(ValueError):
            sizes[name] = parse_size(values[name] + values.get("unit", ""))
    if not sizes:
        return None
    total, tensors, pool = sizes.get("total"), sizes.get("tensors"), sizes.get("pool")
    if total is None and sizes.keys() >= {"used", "free"}:
        total = sizes["used"] + sizes["free"]
    if pool is None and tensors is not None:
        pool = tensors + sizes.get("spare", 0)
    process = 0 if symptom == "share_not_free" else sizes.get("process")
    by_pid = tuple((int(pid), parse_size(size)) for pid, size in holders)
    return Allocation(sizes.get("wanted"), total, sizes.get("free"), tensors, pool, process, by_pid, sizes.get("cap"))


def _collective(values: dict[str, str], numbers: dict[str, int]) -> Collective | None:
    if not values.keys() & {"sequence", "operation"}:
        return None
    idle = "completed" in numbers and numbers["completed"] == numbers.get("sequence")
    return Collective(numbers.get("sequence"), "idle" if idle else values.get("operation"), numbers.get("elements"))


def _phase(event: Event, by_message: Phase | None) -> Phase | None:
    functions = [frame.function for frame in event.frames]
    if functions and compiled(_HANDLE_CALLS).search(" ".join(functions[-4:])):
        return "handle"
    if by_message or not functions:
        return by_message
    if {"forward", "backward", "step"} & set(functions):
        return "run"
    return "startup" if _STARTUP_CALLS & set(functions[-2:]) else None


def _framework(event: Event, by_message: str | None) -> str | None:
    if not event.name:
        return by_message
    places = " ".join([*(frame.file for frame in reversed(event.frames)), f"-packages/{event.name.partition('.')[0]}/"])
    by_place = (match := compiled(_FRAMEWORKS).search(places)) and match[1]
    shared = {by_message, by_place} == {"tensorflow", "jax"}  # these two print the same messages
    return by_place if shared else by_message or by_place
