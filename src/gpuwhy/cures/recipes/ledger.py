"""Steps that follow from the ledger of the job's memory, with their arithmetic."""

import os
import re
from math import ceil

from gpuwhy.cures import advice
from gpuwhy.cures.situation import Situation
from gpuwhy.inside import UNNAMED_LIST
from gpuwhy.inside.own_code import is_own
from gpuwhy.model.findings import Step
from gpuwhy.model.units import show_size

_USABLE = 0.85  # of the room: the rest is for a batch
_LARGEST_USUAL_BATCH = 1024
_COLLECT = "import gc; gc.collect()"


def release_what_is_kept(situation: Situation) -> Step | None:
    """None for a library's own variable: its program has a setting for that."""
    held = situation.ledger and situation.ledger.culprit
    if not held or held.kind not in ("growth", "kept_graph", "kept") or (held.file and not is_own(held.file)):
        return None
    name, frees = f"`{held.name}`", f"that frees {show_size(held.bytes)}"
    at = f"at {os.path.basename(held.file)}:{held.line}, " if held.file else ""
    if held.in_traceback and "notebook" in situation.places:
        return Step(f"this error has replaced that one: collect it, and run the cell again; {frees}", _COLLECT)
    if held.in_traceback:
        return Step(f"keep str(error) in {name}, not the exception, and retry outside the except block; {frees}")
    if "notebook" in situation.places and re.fullmatch(r"Out|_oh|_+|_\d+", held.name or ""):
        return Step(f"the notebook keeps each cell's result: drop those, and {frees}", "%reset -f out")
    if held.is_memoised:
        return Step(f"{at}bound the cache of {name}, as with functools.lru_cache(maxsize=1), or remove it; {frees}")
    if held.kind == "kept_graph":
        return Step(
            f"{at}keep {name} free of its graph: store x.detach(), or x.item() for a number; if no backward pass "
            f"follows, run the loop under `with torch.no_grad():`; {frees}"
        )
    if held.models:
        return Step(f"{at}keep each finished model on the CPU, with model.cpu(), or keep only its results; {frees}")
    if held.kind == "growth":
        is_jax = situation.ledger is not None and situation.ledger.census.framework == "jax"
        copy = "jax.device_get(x), or float(x)" if is_jax else "x.detach().cpu(), or x.item()"
        taker = "the list" if held.name == UNNAMED_LIST else name
        return Step(f"{at}give {taker} a copy on the CPU ({copy} for a number), or empty it as you go; {frees}")
    return Step(
        f"{at}keep {name} on the CPU and move only the part that is needed, or `del` it once it has served; {frees}"
    )


def shrink_the_state(situation: Situation) -> Step | None:
    """Only the ways that would fit."""
    if (ledger := situation.ledger) is None or not ledger.census.optimizers:
        return None
    need, usable = ledger.need, ledger.room_bytes * _USABLE
    base, count = need.weights + need.gradients, sum(each.parameters for each in ledger.census.optimizers)
    is_wide = any(model.dtype == "float32" for model in ledger.census.models)
    ways = {
        "fused=True or foreach=False for the optimizer": need.step and need.lasting,
        "bitsandbytes' AdamW8bit": need.optimizer > 2 * count and base + 2 * count,
        "Adafactor or plain SGD": need.optimizer and base,
        "training in pure bfloat16": is_wide and need.lasting // 2,
        "LoRA on frozen weights": need.weights,
    }
    fitting = [f"{way} needs {show_size(size)}" for way, size in ways.items() if size and size < usable][:3]
    sharded = f"FSDP or ZeRO-3 needs {max(ceil(need.lasting / usable), 2)} such GPUs"
    return Step(f"no batch size changes this; of {show_size(ledger.room_bytes)}, {'; '.join([*fitting, sharded])}")


def shrink_the_weights(situation: Situation) -> Step | None:
    """None for a model that was only partly built, whose size is not known."""
    ledger = situation.ledger
    if ledger is None or not ledger.census.models or situation.incident.called(r"/torch/nn/modules/.*:__init__$"):
        return None
    count, usable = sum(model.parameters for model in ledger.census.models), ledger.room_bytes * _USABLE
    ways = {"in bfloat16, converted before they are moved": 2, "in 8 bits": 1, "in 4 bits": 0.55}
    sizes = {way: int(count * width) for way, width in ways.items()}
    fitting = [
        f"{show_size(size)} {way}" for way, size in sizes.items() if size < min(usable, ledger.need.weights * 0.8)
    ]
    smaller = f"the weights take {', or '.join(fitting[:2])}; as they are, " if fitting else ""
    spread = f"they need {max(ceil(ledger.need.weights / usable), 2)} such GPUs"
    one = "; or keep one model on the GPU at a time" if ledger.census.models[1:] else ""
    return Step(f"no batch size changes this: {smaller}{spread}{one}")


def shrink_the_cache(situation: Situation) -> Step | None:
    if (ledger := situation.ledger) is None:
        return None
    left = ledger.room_bytes - ledger.need.weights
    return _with_prove(
        situation,
        f"the cache grows with sequences times tokens, and the weights leave it {show_size(left)}: generate fewer "
        "sequences or beams at a time, or fewer tokens",
        "how many fit",
    )


def stop_recording(situation: Situation) -> Step | None:
    """Gradients are recorded for a model that is not being trained."""
    ledger = situation.ledger
    models = ledger.census.models if ledger else ()
    if not (ledger and ledger.census.records_gradients and models) or any(model.is_training for model in models):
        return None
    if ledger.census.awaits_backward or not any(model.trained_bytes for model in models):
        return None
    return Step(
        "the model is in eval mode, but gradients are still recorded: run it under `with torch.no_grad():`, which "
        f"keeps only one layer's part of these {show_size(ledger.total('activations'))}"
    )


def differentiate_in_parts(situation: Situation) -> Step | None:
    held = situation.ledger and situation.ledger.culprit
    if not (held and held.passes):
        return None
    return Step(
        f"`{held.name}` gathers {held.passes:,} passes or more before any backward pass: take fewer at a time. If the "
        "loss is a plain sum over them, call backward() on each part, which gives the same gradients"
    )


def split_the_input(situation: Situation) -> Step | None:
    """A whole test set, given to the model at once."""
    census = situation.ledger and situation.ledger.census
    if not (census and census.input_shape) or census.records_gradients is not False:
        return None
    sizes = [int(each.value) for each in census.settings if each.value and re.fullmatch(r"\d{1,12}", each.value)]
    if census.input_shape[0] <= max(_LARGEST_USUAL_BATCH, 4 * max(sizes, default=0)):
        return None
    return Step(
        f"the model is given {census.input_shape[0]:,} items at once, far more than any batch setting: pass them in "
        "parts, as in torch.cat([model(part) for part in inputs.split(256)])"
    )


def find_the_batch(situation: Situation) -> Step | None:
    if (ledger := situation.ledger) is None or situation.incident.task is None:
        return None
    left = ledger.room_bytes - ledger.fixed_bytes
    return _with_prove(
        situation,
        f"lower the batch or the length: {show_size(ledger.fixed_bytes)} is needed whatever they are, which leaves "
        f"{show_size(max(left, 0))} for activations",
        "the largest that fits",
    )


def spare_the_logits(situation: Situation) -> Step | None:
    ledger = situation.ledger
    held = ledger and ledger.largest("activations")
    if not (ledger and held and held.is_logits) or held.bytes < ledger.total("activations") / 3:
        return None
    how = (
        "take the loss in chunks of rows, each under torch.utils.checkpoint, or with a fused linear cross entropy"
        if ledger.census.records_gradients is not False
        else "apply the head only to the positions that you need, or to a chunk of them at a time"
    )
    return Step(f"the logits, {held.shape[-1]:,} for each position, take {show_size(held.bytes)}: {how}")


def _with_prove(situation: Situation, text: str, sought: str) -> Step:
    command = advice.prove(situation.incident)
    return Step(f"{text}; prove finds {sought}", command) if command else Step(text)


RECIPES = (
    release_what_is_kept, shrink_the_state, shrink_the_weights, shrink_the_cache, stop_recording,
    differentiate_in_parts, split_the_input, find_the_batch, spare_the_logits,
)  # fmt: skip
