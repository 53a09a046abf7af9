"""Native code crashed."""

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import Answer, Cause
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.model.facts import Support
from gpuwhy.model.findings import Step

# By the kind of site. Elsewhere, as in an import or a vendor's library, the install is as likely to be at fault.
_SUPPORT: dict[str, Support] = {
    "own": "shown",
    "package": "supported",
    "interpreter": "supported",
    "own_line": "hinted",
}


def at_crash(incident: Incident, kind: str, support: Support) -> Answer | None:
    """For a cause that this kind of site points to."""
    crash = incident.crash
    if crash is None or crash.site.kind != kind:
        return None
    return Answer(support if crash.is_named else "supported", crash.site.summary, crash.evidence)


def _crashed(incident: Incident) -> Answer | None:
    crash = incident.crash
    if crash is None:
        return None
    support = _SUPPORT.get(crash.site.kind, "unknown")
    if support == "shown" and (crash.site.in_the_allocator or not crash.is_named):
        support = "supported"
    return Answer(support, crash.site.summary, crash.evidence)


def _alone(incident: Incident) -> Step:
    if incident.crash and not incident.crash.site.crash.native:
        return Step("rerun under `gpuwhy run` on a machine with a C compiler, which names the library and the function")
    if incident.crash and not incident.crash.site.may_be_a_victim:
        return Step("run that line alone on the same inputs: if it still crashes, nothing earlier in the job did it")
    text = "have Python check its heap, so that code which damages it crashes at once, and not in a later call"
    return Step(text, advice.rerun(incident, PYTHONMALLOC="debug"))


CAUSES = (
    Cause(
        "code.crash",
        "native code crashed",
        "Compiled code that the job called used a bad pointer, overflowed its stack or aborted. The process dies at "
        "once, with no Python traceback.",
        _alone,
        check=_crashed,
    ),
)
