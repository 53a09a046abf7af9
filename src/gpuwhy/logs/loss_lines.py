"""What one line says of the training loss and the gradient norm, in the ways that training loops print them."""

import math
from itertools import islice
from typing import NamedTuple

from gpuwhy.logs.passage import printable
from gpuwhy.logs.signature import compiled

GRADIENT_NORM = "gradient norm"
LONGEST, _MOST_READINGS = 4000, 64  # of one line

_NUMBER = (
    r"[-+]?(?:nan|inf(?:inity)?|\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
    r"(?!(?!xxx\b)[a-z_\d/]|\.[1-9]|(?<=\d)\.0)"  # Lightning prints nan.0, and PaddleOCR nanxxx
)
_QUOTE = r"""(?:\\?["'])?"""
_WRAPPERS = r"(?:(?:tensor|(?:device)?array|np\.float\d\d|tf\.tensor)?[(\[] ?){0,3}"
_READING = (
    r"(?:(?<![\w/@.-])(?P<adjective>[a-z][a-z.-]{0,15}) )?(?<![\w/@.-])"
    r"(?P<name>[\w/@.-]{0,40}?(?:loss|grad(?:ient)?s?[_ /-]?norm|gnorm)[\w/@.-]{0,40})(?: ?\([\w ]{1,12}\))?"
    r"(?: (?:at|after|for|in|on) (?:step|epoch|iter(?:ation)?|batch) \d{1,9}(?: ?/ ?\d{1,9})?(?= ?[:=]| is))?"
    rf"{_QUOTE}(?: ?[:=] ?| is:? | \| | )?{_QUOTE}{_WRAPPERS}(?P<value>{_NUMBER})"
)
# These two print the number with no name before it.
_DARKNET = rf"^(?P<step>\d{{1,9}}): (?P<value>{_NUMBER}), \S+ avg(?: loss)?, [\d.]+ rate"
_YOLO = rf"^(?P<epoch>\d{{1,5}})/\d+ [\d.]+g (?P<value>{_NUMBER}) (?:{_NUMBER} ){{2,6}}\d+ \d+(?::|$)"
_BEFORE_A_COUNT = rf"{_QUOTE}[ :=#\[(]{{0,4}}{_QUOTE}"
_DIGITS = r"\d{1,12}(?:,\d{3})*(?:\.\d+)?"
_COUNT = rf"{_BEFORE_A_COUNT}({_DIGITS})"
_STEP = rf"(?<![a-z/])(?:step|iter(?:ation)?|itr|batch(?:_idx)?|num_updates|update)s?{_COUNT}(?!\.|\d| ?m?s\b)"
_EPOCH = rf"(?<![a-z])(?:epoch|ep)(?:\(train\))?{_BEFORE_A_COUNT}({_DIGITS}(?:e[-+]\d\d)?)"  # Trainer's 8e-05
_OTHER_ROUNDS = rf"(?<![a-z])(?:episode|generation|round|trial|timestep|rollout)s?{_COUNT}|^{_NUMBER}$"
_COUNTER = r"(?<![\w./])(\d{1,9}) ?/ ?(\d{1,9})(?![\w./])( \[(?!\s*\d+ ?/))?"  # a progress bar's goes on with a bracket
_COUNTS_NO_STEPS = (
    r"\d\d/\d\d(?= \d\d:\d\d)|\[ ?\d+ ?/ ?\d+\](?= ?\[ ?\d+ ?/ ?\d+\])"  # a date; the epochs of [1/25][50/783]
)
_IS_NO_STEP = (
    r"\bskip(?:ping|ped|s)?\b(?![ a-z_]{0,12}[:=] ?\d)|\bignoring\b|lr.?find|finding best"
    r"|\btrial \d+ (?:finished|failed|pruned)"
)
_AWAITS_A_LOSS = r"episode|buffer|reward"  # whose mean is of nothing until learning starts
_OF_EVALUATION = r"(?<![a-z])(?:e?val(?:id\w*|uat\w*)?|test(?:ing)?|dev|vloss|sanity)(?![a-z])"
_OF_TRAINING = r"(?<![a-z])tr(?:ain(?:ing)?|n)?(?![a-z])"
_OF_START_UP = r"load|read|cach|prepar|process|tokeniz|extract|warm.?up|captur|compil|fill|build|index|calibrat"
_NO_LOSS = (
    r"(?<![a-z])(?:best|min|max|lowest|prev\w*|scal\w+|weights?|coef\w*|lambda|factor|clip\w*|thresh\w*|time|packet)"
)
_WHOLE_LOSS = (
    r"(?:(?:tr|trn|train|training|total|tot|all|lm|batch|step|epoch|avg|average|mean|running|final|loss|losses)\b ?)+"
)
_ADJECTIVES = rf"{_OF_EVALUATION}|{_OF_TRAINING}|{_NO_LOSS}"
_NOT_A_NAME = r"(?:nan|inf|s|ms|it|and|the|with|current|avg|average|mean|info|step|batch|epoch)"


class LossLine(NamedTuple):
    losses: dict[str, float]  # by name; a whole loss, where the line has one, stands for its terms
    is_whole: bool
    gradient_norm: float | None
    step: int | None
    epoch: str | None
    has_placeholder: bool = False  # as Lightning 1 shows loss=nan until it has a loss, and for ever if it is given none
    counter: str | None = None  # "320/800", where `step` is from such a count, which may be of samples


def read_line(line: str) -> LossLine | None:
    """`line` has been tidied. None if it has no reading of training."""
    if bare := compiled(_DARKNET).match(line):
        return LossLine({"loss": float(bare["value"])}, True, None, int(bare["step"]), None)
    if bare := compiled(_YOLO).match(line):
        return LossLine({"loss": float(bare["value"])}, True, None, _step_in(line[bare.end() :])[0], bare["epoch"])
    if not ("loss" in line or "norm" in line) or is_no_step(line):
        return None
    losses: dict[str, float] = {}
    norm = None
    for found in islice(compiled(_READING).finditer(line), _MOST_READINGS):
        name = _name(found["adjective"], found["name"])
        if compiled(_NO_LOSS).search(name) or _is_of_evaluation(line[: found.start()], name):
            continue
        if "loss" in name:
            losses.setdefault(name, float(found["value"]))
        elif norm is None:
            norm = float(found["value"])
    if not losses and norm is None:
        return None
    has_placeholder = "v_num" in line and math.isnan(losses.get("loss", 0))
    has_placeholder |= bool(compiled(_AWAITS_A_LOSS).search(line))
    step, counter = _step_in(line)
    whole = {name: value for name, value in losses.items() if compiled(_WHOLE_LOSS).fullmatch(name)}
    terms = {name: value for name, value in losses.items() if value}  # one that is switched off reads 0
    return LossLine(whole or terms or losses, bool(whole), norm, step, epoch_in(line), has_placeholder, counter)


def is_no_step(line: str) -> bool:
    """One that is skipped, a learning-rate finder's, or the result of a sweep's trial."""
    return bool(compiled(_IS_NO_STEP).search(line))


def shows_a_step(line: str) -> bool:
    """Of the job's loop. A bar with no such words may be of anything."""
    is_counted = compiled(f"{_STEP}|{_EPOCH}|{_OTHER_ROUNDS}").search(line) and not compiled(_OF_START_UP).search(line)
    return bool(is_counted or read_line(line))


def starts_an_evaluation(line: str) -> bool:
    """A heading, under which a bare `loss` is not that of training."""
    return bool(compiled(rf"[^a-z\d]*(?:(?:running|start\w*) )?{_OF_EVALUATION}[a-z ]{{0,20}}\W*").fullmatch(line))


def is_of_training(line: str) -> bool:
    return bool(compiled(f"{_OF_TRAINING}|{_STEP}|{_EPOCH}").search(line))


def tidied(line: str) -> str:
    return " ".join(printable(line[:LONGEST]).lower().split())


def epoch_in(line: str) -> str | None:
    found = compiled(_EPOCH).search(line)
    if found is None:
        return None
    digits, mark, exponent = found[1].partition("e")
    return digits[:12] + mark + exponent


def is_spoilt(line: LossLine) -> bool:
    """One term may be the mean of nothing, and no part of the sum."""
    return bool(line.losses) and not any(map(math.isfinite, line.losses.values()))


def _name(adjective: str | None, name: str) -> str:
    """The word before a bare `loss` is a part of its name."""
    words = " ".join(compiled(r"[a-z\d]+").findall(name))
    is_its_own = adjective and (words == "loss" or compiled(_ADJECTIVES).match(adjective))
    return f"{adjective} {words}" if is_its_own and not compiled(_NOT_A_NAME).fullmatch(adjective or "") else words


def _is_of_evaluation(before: str, name: str) -> bool:
    """By its name, or else by the nearer of the words before it. Another metric's name says nothing of it."""
    if compiled(_OF_TRAINING).search(name) or compiled(_OF_EVALUATION).search(name):
        return bool(compiled(_OF_EVALUATION).search(name))
    headings = compiled(rf"(?<![\w/])(?:(?P<evaluation>{_OF_EVALUATION})|{_OF_TRAINING})(?![\w/.])").finditer(before)
    return any(each["evaluation"] for each in list(headings)[-1:])


def _step_in(line: str) -> tuple[int | None, str | None]:
    if named := compiled(_STEP).search(line):
        return int(named[1].replace(",", "").partition(".")[0]), None
    found = compiled(_COUNTER).search(compiled(rf"{_EPOCH} ?/ ?\d+|{_COUNTS_NO_STEPS}").sub("", line))
    if found is None:
        return None, None
    return int(found[1]), None if found[3] else f"{found[1]}/{found[2]}"
