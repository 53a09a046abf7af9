"""Says in one sentence what the ledger shows to have filled the card."""

import os

from gpuwhy.diagnosis.ledger import FAILED_CALL, Ledger
from gpuwhy.inside import UNNAMED_LIST
from gpuwhy.model.census import Held
from gpuwhy.model.findings import Evidence, Where
from gpuwhy.model.units import show_size


def summary_of(ledger: Ledger) -> str | None:
    room, culprit = f"the GPU has room for {show_size(ledger.room_bytes)}", ledger.culprit
    if culprit and culprit.kind in ("growth", "kept_graph", "kept"):
        return _kept(culprit)
    if ledger.kind == "weights":
        return f"{_weights(ledger)}, and {room}"
    if ledger.kind == "optimizer":
        return f"{_training(ledger)}, and {room}"
    if ledger.kind == "cache":
        name = f" in `{culprit.name}`" if culprit and culprit.name else ""
        shape = f", in tensors of shape {_shape(culprit.shape)}" if culprit and culprit.shape else ""
        return f"the cache of keys and values{name} holds {show_size(ledger.total('cache'))}{shape}, and {room}"
    if ledger.kind == "one_tensor":
        beside = f" beside {show_size(ledger.allocated_bytes)}" if ledger.wanted_bytes <= ledger.room_bytes else ""
        return f"one tensor needs {show_size(ledger.wanted_bytes)}{beside}, and {room}"
    if ledger.kind == "fragmentation":
        return (
            f"tensors hold only {show_size(ledger.allocated_bytes)}, but another {show_size(ledger.stranded_bytes)} "
            f"is in gaps between them, each too small for the {show_size(ledger.wanted_bytes)} that was asked for"
        )
    return f"{_activations(ledger)}, and {room}" if ledger.kind == "activations" else None


def evidence_of(ledger: Ledger) -> Evidence:
    named = sum(share.bytes for share in ledger.shares if share.kind != "other")
    counted = f"{show_size(named)} of the {show_size(ledger.allocated_bytes)} allocated is accounted for"
    return Evidence(ledger.path, None, counted)


def place_of(ledger: Ledger) -> Where:
    return Where(module=ledger.census.module, step=None if ledger.kind == "weights" else ledger.census.step)


def _named(held: Held) -> str:
    at = f", at {os.path.basename(held.file)}:{held.line}," if held.file else ""
    return f"the list that is being built{at}" if held.name == UNNAMED_LIST else f"`{held.name}`{at}"


def _shape(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape[:8]))


def _kept(held: Held) -> str:
    size = show_size(held.bytes)
    if held.in_traceback:
        return f"an earlier exception, in `{held.name}`, still holds {size} through the variables of its traceback"
    if held.kind == "kept_graph":
        passes = "an earlier pass" if (held.passes or 1) == 1 else f"{held.passes:,} passes"
        return f"{_named(held)} holds {size} in the autograd graph of {passes} through the model"
    if held.models:
        return f"{_named(held)} holds {size} in {held.models:,} models, and is added to there"
    tensors = f"{held.tensors:,} tensors" if held.tensors > 1 else f"one tensor of shape {_shape(held.shape)}"
    if held.is_memoised:
        return f"{_named(held)} holds {size} in {tensors}, in the cache of its results"
    grew = ", and grew every step" if held.steps else ", and is added to there" if held.kind == "growth" else ""
    return f"{_named(held)} holds {size} in {tensors}{grew}"


def _weights(ledger: Ledger) -> str:
    models, size = ledger.census.models, show_size(ledger.need.weights)
    if len(models) > 1 and all(each.name for each in models):
        listed = ", ".join(f"`{each.name}` {show_size(each.bytes)}" for each in models[:4])
        return f"the weights of {len(models)} models need {size} ({listed})"
    if not models or models[0].bytes < ledger.need.weights * 0.9:
        return f"the weights that were made so far need {show_size(ledger.need.weights + ledger.wanted_bytes)}"
    model = models[0]
    count = f"{model.parameters / 1e9:.1f} billion" if model.parameters >= 1e9 else f"{model.parameters:,}"
    least = "" if model.bytes > ledger.room_bytes or model.name else "at least "  # it may be only partly built
    return f"the weights of `{model.name or model.class_name}` need {least}{size} ({count} in {model.dtype})"


def _training(ledger: Ledger) -> str:
    need = ledger.need
    names = " and ".join(dict.fromkeys(each.class_name for each in ledger.census.optimizers)) or "the optimizer"
    parts = " + ".join(map(show_size, need[:3]))
    step = f", its step {show_size(need.step)} more" if need.step and need.lasting < ledger.room_bytes else ""
    return f"weights, gradients and {names} need {show_size(need.lasting)} before any batch ({parts}){step}"


def _activations(ledger: Ledger) -> str:
    census, held = ledger.census, ledger.total("activations")
    given = f" for an input of shape {_shape(census.input_shape)}" if census.input_shape else ""
    if held < ledger.wanted_bytes:
        return (
            f"one step's activations need at least {show_size(held + ledger.wanted_bytes)}{given}, beside "
            f"{show_size(ledger.allocated_bytes - held)} of weights and the like"
        )
    named = [each for each in ledger.held if each.kind == "activations" and each.name not in (None, FAILED_CALL)]
    if named and named[0].passes:
        return f"{_named(named[0])} holds {show_size(named[0].bytes)} of activations, of {named[0].passes:,} passes"
    if not named or named[0].bytes <= held / 5:
        return f"activations hold {show_size(held)}{given}"
    part = f"{'the logits of ' * named[0].is_logits}`{named[0].name}`"
    return f"activations hold {show_size(held)} ({show_size(named[0].bytes)} in {part}){given}"
