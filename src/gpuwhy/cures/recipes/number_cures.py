"""The cure for a NaN or an overflow follows from the operation that made it."""

import re

from gpuwhy.cures import advice
from gpuwhy.cures.situation import Situation
from gpuwhy.model.bad_values import BadNumber, Reason
from gpuwhy.model.findings import Step

_RATES = ("--lr", "--learning_rate", "lr", "learning_rate")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?"
_CLIP = "clip the gradients, with clip_grad_norm_(model.parameters(), 1.0), and scale the inputs and targets"
_FOR: dict[Reason, tuple[str, ...]] = {
    "division_by_zero": ("keep the divisor{at} from zero: add an epsilon to it, or use .clamp_min(1e-6)",),
    "log_of_zero": (
        "keep the logarithm's argument{at} from zero, with .clamp_min(1e-6)",
        "for probabilities, work on the logits: log_softmax, logsigmoid, cross_entropy or BCEWithLogitsLoss",
    ),
    "log_of_negative": (
        "make the logarithm's argument{at} positive: pass it through softplus or softmax, or use .clamp_min(1e-6)",
    ),
    "negative_root": ("keep the root's argument{at} positive, with .clamp_min(1e-6): rounding can take it below zero",),
    "out_of_domain": ("clamp the argument of {operation}{at} to just inside its domain, as -1 + 1e-6 to 1 - 1e-6",),
    "too_few": ("skip {operation}{at} where it has no values, or only one for a variance: as in a last batch of one",),
    "all_ignored": (
        "drop the examples whose labels are all ignored, as when truncation cuts off the answer",
        "or use reduction='sum', and divide by the number of labels or by 1, whichever is larger",
    ),
    "no_alignment": ("drop the examples whose target is longer than their input, or pass zero_infinity=True",),
    "masked": (
        "leave at least one entry of each row unmasked, and never the label's; or mask with "
        "torch.finfo(dtype).min in place of -inf",
        "to leave masked entries out, use masked_fill or torch.where: 0 times infinity is NaN",
    ),
    "written": ("find where the number that is given{at} becomes NaN, in Python or NumPy",),
    "data": (
        "clean the data: find the {kind} with torch.isfinite(batch), and drop or fill those items (torch.nan_to_num)",
        "if the files are clean, look in the preprocessing for a division by zero, as by a constant column's deviation",
    ),
    "weights": (
        "initialise {weight}, if it is made by torch.empty or torch.Tensor; if it is loaded, use an earlier checkpoint",
    ),
    "peer": ("look at the other ranks: one of them made the value",),
    "unseen": ("check what writes the input of {operation}{at}: a custom kernel, or nothing, after torch.empty",),
    "not_a_probability": ("pass the values{at} through a sigmoid first",),
    "bad_target": ("bring the targets into 0 to 1: divide masks by 255, and map labels such as -1 or 2 to 0 or 1",),
    "negative_weight": ("sample from softmax(logits): multinomial takes probabilities, and not logits",),
    "nothing_to_sample": ("keep at least one entry of each row: a filter or a mask has set them all to zero",),
    "unknown": ("check the ranges of the operands of {operation}{at}, and try it in float32 or float64",),
}  # fmt: skip
_MASK_BEFORE = "replace the bad operands before the operation{at}: masking its result leaves NaN in the gradients"


def number_cures(situation: Situation, bad: BadNumber) -> list[Step]:
    if bad.is_diverging:
        return [_lower_the_rate(situation), Step(_CLIP)]
    words = {
        "at": f" at {bad.file}:{bad.line}" if bad.file else "",
        "operation": bad.operation.strip("_"),
        "kind": bad.kind,
        "weight": f"`{bad.weight}`" if bad.weight else "that weight",
    }
    steps = [Step(text.format(**words)) for text in _texts(bad)]
    return [wider_type(situation), *steps] if bad.reason == "overflow" and _is_for_any_half(bad) else steps


def _is_for_any_half(bad: BadNumber) -> bool:
    return bad.dtype == "float16" and bad.phase != "optimizer"


def _texts(bad: BadNumber) -> tuple[str, ...]:
    if bad.phase == "optimizer" and bad.dtype == "float16":
        return (
            "keep the weights in float32, with autocast in place of .half(), or use bfloat16: in float16 the "
            "optimizer's epsilon and squared gradients round to zero",
        )
    if bad.only_in_gradients:
        return (_MASK_BEFORE, *_FOR.get(bad.reason, ())[:1])
    if bad.reason == "overflow":
        return _for_an_overflow(bad)
    if bad.reason == "not_a_probability" and bad.operation == "binary_cross_entropy":
        return ("give these raw outputs to BCEWithLogitsLoss in place of BCELoss, or pass them through a sigmoid",)
    if bad.reason == "division_by_zero" and bad.phase == "backward" and bad.operation != "div":
        return ("the slope of {operation}{at} is infinite there: add an epsilon inside it, or clamp its argument",)
    if bad.reason == "division_by_zero" and bad.arrival and bad.arrival.operation == "multinomial":
        return (*_FOR[bad.reason], "if the divisor is a temperature of 0, take the argmax in place of sampling")
    return _FOR[bad.reason]


def _for_an_overflow(bad: BadNumber) -> tuple[str, ...]:
    if bad.operation == "exp":
        return ("bound the exponent{at}: subtract its maximum or clamp it, or use softmax, logsumexp or softplus",)
    if bad.operation == "div":
        return ("keep the divisor{at} further from zero; for a temperature near 0, take the argmax instead",)
    if bad.dtype == "float16":
        return ("or compute this part{at} in float32: outside autocast, on .float() operands",)
    return ("scale down the operands of {operation}{at}; if they grow from step to step, lower the learning rate",)


def wider_type(situation: Situation) -> Step:
    text = "use bfloat16 in place of float16, or float32 on a card older than Ampere"
    is_old = any(capability < (8,) for capability in situation.incident.capabilities)
    named = [each for each in situation.words.options() if each.value in ("fp16", "float16")]
    if is_old or not named:
        return Step("use float32 in place of float16: this card has no bfloat16" if is_old else text)
    flag, value = named[0].flag, {"fp16": "bf16", "float16": "bfloat16"}[named[0].value or ""]
    return Step(text, _with(situation, flag, value))


def _lower_the_rate(situation: Situation) -> Step:
    text = "lower the learning rate: try a hundredth of it, and raise that as far as the loss still falls"
    return Step(text, with_the_rate_divided(situation, 100))


def with_the_rate_divided(situation: Situation, by: int) -> str | None:
    given = [each for each in situation.words.find(*_RATES) if re.fullmatch(_NUMBER, each.value or "")]
    return _with(situation, given[-1].flag, f"{float(given[-1].value or 0) / by:g}") if given else None


def _with(situation: Situation, flag: str, value: str) -> str | None:
    """Only a flag that the command has is known to exist."""
    line = advice.job_line(situation.incident)
    is_there = line is not None and line.find(flag)
    return advice.edited(situation.incident, lambda line: line.with_setting(flag, value)) if is_there else None
