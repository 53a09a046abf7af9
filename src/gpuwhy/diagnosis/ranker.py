"""The one place where evidence, priors and the message's specificity become an order and a confidence.

The factors and the threshold are set against labelled cases; docs/figures.md has how often each confidence is right.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuwhy.diagnosis.cause import Answer
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.model.facts import Assessment, Look, Support
from gpuwhy.model.findings import Confidence

# How much each grade of evidence multiplies a cause's prior.
FACTORS: dict[Support, float] = {"contradicted": 0, "unknown": 1, "hinted": 8, "supported": 400, "shown": 20_000}
LIKELY_SHARE, SHARE_WITHOUT_SUPPORT = 0.8, 0.9
_UNLISTED_PRIOR = 0.1  # of a cause that does not usually go with the symptom
_OTHERWISE = {"exact": 0, "loose": 0.1, "worded": 0.2, "guessed": 0.3}  # the prior that the symptom itself is misread


class Ranked(NamedTuple):
    cause: str
    answer: Answer
    assessment: Assessment | None  # what a measurement or an experiment settled
    weight: float
    confidence: Confidence = "possible"

    @property
    def separate(self) -> bool:
        return self.assessment is not None and self.assessment.separate


def is_at_least(support: Support, least: Support) -> bool:
    return FACTORS[support] >= FACTORS[least]


def rank(
    incident: Incident, priors: Mapping[str, float], answers: Mapping[str, Answer], measured: Sequence[Assessment]
) -> list[Ranked]:
    """Best first. What was measured replaces what the logs alone say of that cause."""
    settled = {each.cause for each in measured}
    if any(each.separate and each.support == "shown" and each.cause in answers for each in measured):
        # A fault that was measured fits this error too, so the runner-up must not inherit it.
        answers = {cause: found for cause, found in answers.items() if found.support == "shown"}
    ranked = [Ranked(each.cause, Answer(*each[1:4]), each, FACTORS[each.support]) for each in measured]
    ranked += [
        Ranked(cause, found, None, FACTORS[found.support] * priors.get(cause, _UNLISTED_PRIOR))
        for cause, found in answers.items()
        if cause not in settled
    ]
    ranked.sort(key=lambda each: -each.weight)
    rivals = [each for each in ranked if each.weight and not each.separate]
    return [
        each._replace(confidence=_confidence(incident, each, [] if each.separate else rivals[1:]))
        if each.separate or (rivals and each is rivals[0])
        else each
        for each in ranked
    ]


def _confidence(incident: Incident, first: Ranked, rivals: list[Ranked]) -> Confidence:
    support = first.answer.support
    if first.assessment:
        return "certain" if support == "shown" else "likely" if support == "supported" else "possible"
    looks = {look.source.source for look in incident.all(Look)}
    is_measured = any(each.source in looks for each in first.answer.evidence)  # so the error's wording does not matter
    specificity = "exact" if is_measured else incident.fault.specificity
    if specificity == "guessed" and not incident.is_borne_out(first.answer.evidence):
        return "possible"
    if support == "shown":
        tied = any(rival.answer.support == "shown" for rival in rivals)
        return "likely" if tied or incident.doubtful or specificity != "exact" else "certain"
    share = first.weight / (first.weight + sum(rival.weight for rival in rivals) + _OTHERWISE[specificity])
    return "likely" if share >= (LIKELY_SHARE if support == "supported" else SHARE_WITHOUT_SUPPORT) else "possible"
