"""Puts a bad index, or the origin of a bad number, into one sentence."""

import os

from gpuwhy.diagnosis.index_role import role_of, table_of
from gpuwhy.model.bad_values import BadIndex, BadNumber, Reason

_LARGEST = {"float16": "65,504"}
_USUAL_NAMES = {
    "addmm": "linear", "mm": "matmul", "bmm": "matmul", "baddbmm": "matmul", "to_copy": "a cast", "to": "a cast",
    "copy": "a cast", "lift_fresh": "a new tensor or an assignment",
    "multinomial": "the sampler (multinomial)", "nll_loss": "nll_loss (cross entropy)",
}  # fmt: skip
_MADE: dict[Reason, str] = {
    "division_by_zero": "divided by zero",
    "log_of_zero": "took the logarithm of zero",
    "log_of_negative": "took the logarithm of a negative number",
    "negative_root": "took the root of a negative number",
    "out_of_domain": "was given a value outside its domain",
    "too_few": "had too few values to average",
    "all_ignored": "had only ignored labels to average",
    "no_alignment": "was given a target that its input is too short for",
    "masked": "worked on values that a mask had set to infinity",
    "written": "was given NaN as a plain number",
}
_BROUGHT: dict[Reason, str] = {
    "data": "came in with the data",
    "peer": "came from another rank",
    "unseen": "came from code that PyTorch does not see, such as a custom kernel, or from memory never written",
}
_REFUSED: dict[Reason, str] = {
    "not_a_probability": "was given {operand} as a probability, which must be from 0 to 1",
    "bad_target": "was given the target {operand}, which must be from 0 to 1",
    "negative_weight": "was given the negative probability {operand}",
    "nothing_to_sample": "was given a row whose probabilities are all zero",
}


def index_summary(bad: BadIndex) -> str:
    value = "at the end of its integer type" if bad.is_cast_of_a_nan else str(bad.value)
    seen, table = f"{role_of(bad)} {value}{_at_step(bad.step)}", table_of(bad)
    if bad.use == "row":
        return f"{seen}, but {f'`{table}`' if table else 'its embedding'} has {_count(bad.limit, 'row', 'rows')}"
    if bad.use == "label":
        classes = _count(bad.limit, "class", "classes") + f" (0 to {bad.limit - 1})" * (bad.limit > 1)
        taker = "one_hot" if bad.operation == "one_hot" else "the loss"
        return f"{seen}, but {taker} was given {classes}" + (
            f" by {'layer ' * table[0].isdigit()}`{table}`" if table else ""
        )
    indexed = f"`{table}`" if table else "the tensor"
    size = f"has {_count(bad.limit, 'element', 'elements')}"
    if bad.dimension is not None:
        size = f"has size {bad.limit:,} in dimension {bad.dimension}"
    operation = "indexing" if bad.operation in ("index", "index_put") else bad.operation
    return f"{seen} in {operation}{f' in `{bad.module}`' if bad.module else ''}, but {indexed} {size}"


def number_summary(bad: BadNumber) -> str:
    operation, inside, step = _usual(bad.operation), _inside(bad), _at_step(bad.step)
    if bad.reason in _REFUSED:
        return f"{operation}{inside} {_REFUSED[bad.reason].format(operand=bad.operand)}{step and ',' + step}"
    if bad.reason == "weights":
        weight = f"`{bad.weight}`" if bad.weight else "a weight"
        return f"{weight} held {bad.kind} before any operation had computed it{_outcome(bad)}"
    if bad.reason in _BROUGHT:
        entered = f", and entered {inside.removeprefix(' in ')}" if inside else ""
        return f"{bad.kind} {_BROUGHT[bad.reason]}{step}{entered}{_outcome(bad)}"
    subject = {"backward": f"the backward pass of {operation}", "optimizer": f"the optimizer's {operation}"}
    made = f"{subject.get(bad.phase, operation)}{inside} {_deed(bad)}{step}{_outcome(bad)}"
    if bad.is_diverging:
        rate = f" at learning rate {bad.learning_rate}" if bad.learning_rate else ""
        return f"training diverged: the weights grew {bad.growth} times{rate}, until {made}"
    return made


def _deed(bad: BadNumber) -> str:
    if bad.reason == "overflow":
        limit = f" (which ends at {_LARGEST[bad.dtype]})" if bad.dtype in _LARGEST else ""
        return f"overflowed {bad.dtype}{limit}"
    if bad.reason in _MADE:
        return f"{_MADE[bad.reason]}, giving {bad.kind} in {bad.dtype}"
    return f"gave {bad.kind} from finite values in {bad.dtype}"


def _outcome(bad: BadNumber) -> str:
    arrival, parts = bad.arrival, []
    if bad.only_in_gradients:
        parts.append("the loss left it out, but the backward pass did not")
    if bad.weight and bad.reason != "weights":
        parts.append(f"it got into the weights (`{bad.weight}`)")
    if arrival and arrival.how != "weights":
        later = _at_step(arrival.step) if arrival.step != bad.step else ""
        if arrival.how == "refused":
            parts.append(f"it reached {_usual(arrival.operation)}{later}")
        elif later:
            parts.append(f"the job noticed it{later}")
    if rival := bad.rival:
        place = f", at {os.path.basename(rival.file)}:{rival.line}," if rival.file else ""
        parts.append(f"but {_usual(rival.operation)}{place} made more NaNs in that tensor, and those may be the ones")
    return "".join(f"; {part}" for part in parts)


def _inside(bad: BadNumber) -> str:
    return f" in `{bad.module}`" if bad.module else f" in {bad.module_class}" if bad.module_class else ""


def _usual(operation: str) -> str:
    name = operation.strip("_").removesuffix("_forward").removesuffix("2d")
    return _USUAL_NAMES.get(name, operation.strip("_").removesuffix("_forward"))


def _at_step(step: int | None) -> str:
    return "" if step is None else f" at step {step}"


def _count(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"
