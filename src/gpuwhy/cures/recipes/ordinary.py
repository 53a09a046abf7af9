"""Steps for an error that has nothing to do with the GPU."""

import re

from gpuwhy.cures.situation import Situation
from gpuwhy.model.findings import Step

_INSTALLED = r"-packages/(\w+)[/.]"
# A call between two packages that no longer fit each other raises one of these.
_OF_TWO_VERSIONS = r"unexpected keyword argument|cannot import name|module '[\w.]+' has no attribute"
_PASSES_CALLS_ON = r"/torch/nn/modules/module\.py|:_*(?:wrap\w*|decorat\w*|inner|getattr__)$"


def mend(situation: Situation) -> Step:
    incident = situation.incident
    frame, calls = incident.user_frame, [call for call in incident.calls if not re.search(_PASSES_CALLS_ON, call)]
    place = f"{frame.file}:{frame.line}" if frame and frame.line else frame and frame.file
    raiser = re.search(_INSTALLED, calls[-1]) if calls else None
    if raiser and re.search(_OF_TWO_VERSIONS, incident.fault.event.message):
        return Step(
            f"{raiser[1]} does not fit the version of a package that it uses: install the versions that your "
            f"project pins, or update {raiser[1]}"
        )
    if situation.is_finished or (raiser and not place):
        name = raiser[1] if raiser and not situation.is_finished else situation.programs[0].name
        return Step(f"check the settings and files that {name} was given, and search its issues for this message")
    if incident.symptom == "unclear_error":  # nothing shows that the GPU is not concerned
        return Step(f"look at {place or 'the lines above this error'}, and search the program's issues for its words")
    if raiser:
        return Step(f"check what {place} passes to {raiser[1]}, which raised the error; the GPU plays no part")
    at = f" at {place}" if place else ""
    return Step(f"fix the error{at} as in any program; changing the GPU, the driver or CUDA will not help")


RECIPES = (mend,)
