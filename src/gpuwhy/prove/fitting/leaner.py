"""The value of a switch, or of a choice, that takes less memory than the one that the job has."""

import re
from typing import NamedTuple

from gpuwhy.knowledge.setting_roles import LEANER, SPELT_ALIKE
from gpuwhy.prove.fitting.knobs import Knob, Site
from gpuwhy.prove.fitting.shortage import Shortage

_UNSET = {"precision": "no", "dtype": "float32", "optimizer": "adamw"}  # what a setting with no value stands for


class Switch(NamedTuple):
    knob: Knob
    value: str


def leaner_values(knobs: list[Knob], shortage: Shortage, code: str) -> list[Switch]:
    """`knobs` have one role. Nothing if one of them is on already, as where --fp16 would clash with --bf16."""
    knobs = [knob for knob in knobs if not knob.doubt]
    is_on = [knob for knob in knobs if (knob.value or "").lower() == "true"]
    if is_on:
        return [Switch(knob, "False") for knob in is_on if knob.role == "foreach"]
    has_bfloat16 = min(shortage.incident.capabilities, default=(8,)) >= (8,)
    # An 8-bit optimizer needs a package that the job may lack, and of two kinds of checkpointing one is for sharding.
    second_best = f"(?i)8_?bit|activation|{'fp16' if has_bfloat16 else 'bf16'}"
    knobs.sort(key=lambda knob: (knob.is_edit, bool(re.search(second_best, knob.name))))
    switches = (Switch(knob, _leaner(knob, code, has_bfloat16)) for knob in knobs)
    return [switch for switch in switches if switch.value]


def _leaner(knob: Knob, code: str, has_bfloat16: bool) -> str:
    value = (knob.value or _UNSET.get(knob.role, "")).lower()
    if value == "false":
        return "" if knob.role == "foreach" else "True"
    wasteful, leaner = LEANER.get(knob.role, ("", ()))
    if not re.fullmatch(wasteful, value):
        return ""
    # With no list of choices, the words that the code compares it with are its choices.
    written = [word for word in re.findall(r"""["']([\w-]{2,20})["']""", code) if word.lower() in leaner]
    is_for_a_library = isinstance(knob.means, Site) and (not knob.means.old or "." in knob.means.old)
    known = knob.choices or (written if written and not is_for_a_library else SPELT_ALIKE.get(value, ()))
    choices = {each.lower(): each for each in known}
    return next((choices[each] for each in leaner if each in choices and (has_bfloat16 or "bf" not in each)), "")
