"""Whether the last lines of a job's output account for a non-finite loss that the hook has read."""

import math

from gpuwhy.logs.loss_lines import is_no_step, read_line, tidied
from gpuwhy.logs.signature import compiled

_LAST_LINES, _STEPS_LATER = 5, 10
_OF_A_BAD_NUMBER = r"(?<![a-z])(?:nans?|infs?|overflow\w*)(?![a-z])|finite"


def accounts_for(tail: str, first_bad_pass: int) -> bool:
    """The job says that it skips such steps, or is finding a rate; or the loss that it prints has stayed finite."""
    lines = [line for line in map(tidied, compiled(r"[\r\n\x08]+").split(tail)) if line][-_LAST_LINES:]
    if any(is_no_step(line) and compiled(_OF_A_BAD_NUMBER).search(line) for line in lines):
        return True
    latest = next((found for found in map(read_line, reversed(lines)) if found and found.losses), None)
    # Output may be held back, so only its step shows that a reading is the later one. Trainer prints 0.0 for NaN.
    if latest is None or latest.step is None or latest.counter or latest.step < first_bad_pass + _STEPS_LATER:
        return False
    return any(value and math.isfinite(value) for value in latest.losses.values())
