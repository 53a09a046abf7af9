"""The stack that a job's own faulthandler prints as it crashes."""

from gpuwhy.logs.signature import Hit, Signature
from gpuwhy.model.facts import Fact, Look

_LONGEST = 60_000  # characters of all its threads' stacks


def _stack(hit: Hit) -> list[Fact]:
    from gpuwhy.record.crash_files import from_faulthandler

    crash = from_faulthandler(hit.after(_LONGEST))
    return [Look(hit.source, crash)] if crash and crash.frames else []


SIGNATURES = [Signature("Fatal Python error: ", _stack, leads=False)]
