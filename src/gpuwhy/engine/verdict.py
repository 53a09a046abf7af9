"""From facts to the report: the outcome, each cause's answer, the ranker's order, and the cures."""

from collections.abc import Sequence

from gpuwhy.causes.registry import CAUSES
from gpuwhy.cures import advice
from gpuwhy.cures.selection import fixes, next_test
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.across_tasks import with_joint_facts
from gpuwhy.diagnosis.cause import UNKNOWN
from gpuwhy.diagnosis.incident import Incident, Setting, incident_at
from gpuwhy.diagnosis.outcome import Outcome, outcomes
from gpuwhy.diagnosis.ranker import Ranked, is_at_least, rank
from gpuwhy.diagnosis.ranks import first_rank, with_rank_details
from gpuwhy.diagnosis.seen_values import were_checked
from gpuwhy.engine.background import background_of
from gpuwhy.engine.inspection import with_inspection
from gpuwhy.engine.notices import other_failures, other_launches, unchecked_of, warnings_of
from gpuwhy.engine.request_account import account_of, other_request_failures, with_count
from gpuwhy.engine.waste import is_read_again, with_cures
from gpuwhy.knowledge.priors import priors
from gpuwhy.knowledge.waste import NAN
from gpuwhy.model.facts import Assessment, Fact
from gpuwhy.model.findings import Finding, Report, ReportWarning, RuledOut, Step, Unchecked, Where
from gpuwhy.model.symptoms import traits

MOST_FINDINGS = 5
_SEEN_IN_THE_ERROR = ("stack.cache", "memory.budget")  # in where it was raised, or in its figures
_SEEN_BY_THE_CHECKS = ("code.index", "code.numeric")  # which a job may report in any words of its own
_SEEN_IN_THE_LAUNCH = {"device.hidden", "stack.arch", "stack.driver_old"}
# The warning is then the finding.
_CAME_TRUE = {"gpu.busy": "memory.taken", "env.hides_gpus": "device.hidden", NAN: "code.numeric"}


def diagnose(facts: Sequence[Fact], *, with_rivals: bool = True) -> Report:
    """Choosing cures takes most of the time, so a table of many jobs goes without each one's rival causes."""
    return diagnosed(facts, with_rivals=with_rivals)[0]


def diagnosed(facts: Sequence[Fact], *, with_rivals: bool = True) -> tuple[Report, Incident | None]:
    """Also the incident that the report explains."""
    facts = with_joint_facts(with_inspection(facts))
    outcome, *earlier = outcomes(facts)
    measured = [fact for fact in facts if isinstance(fact, Assessment) and fact.cause in CAUSES]
    pointing = [each for each in measured if is_at_least(each.support, "hinted")]
    others = [Incident(each) for each in earlier[:10] if each.state == "failed"]
    if outcome.state != "failed" and not pointing:
        return _no_failure(outcome, measured, others), None
    incident = Incident(outcome) if outcome.state == "failed" else incident_at(outcome, pointing[0])
    if others and not outcome.is_post and _only_failed_to_restart(incident):
        incident, others = others[0], [incident, *others[1:]]
    ranked = ranking(incident, measured)
    findings = _findings(incident, ranked, MOST_FINDINGS if with_rivals else 1)
    findings = _with_other_posts(findings, others) if outcome.is_post else _with_other_requests(findings, incident)
    causes = [finding.cause for finding in findings]
    unchecked = incident.all(Unchecked)
    if not findings:
        why = "; ".join(filter(None, [account_of(incident), _why_unknown(incident)]))
        unchecked = [Unchecked(f"the cause of: {incident.reported.source.text}", why), *unchecked]
    elif findings[0].confidence != "certain" and incident.faults:
        unchecked = [*unchecked_of(incident, causes), *unchecked]
    background = background_of(incident, [*other_launches(outcome, others), *other_failures(incident)])
    report = Report(
        True,
        tuple(findings),
        _warnings(outcome, incident, list(warnings_of(incident, incident.faults, causes)), *causes[:1]),
        tuple(RuledOut(each.cause, each.answer.summary) for each in ranked if each.answer.support == "contradicted"),
        _unique(unchecked),
        background=background if incident.faults else background._replace(error=None),
        memory=incident.ledger.shares if incident.ledger else None,
    )
    return report, incident


def _no_failure(outcome: Outcome, measured: list[Assessment], earlier: list[Incident]) -> Report:
    setting = Setting(outcome.facts)
    return Report(
        False,
        (),
        _warnings(outcome, setting, list(warnings_of(setting, outcome.faults, []))),
        tuple(RuledOut(each.cause, each.summary) for each in measured if each.support == "contradicted"),
        _unique(setting.all(Unchecked)),
        background=background_of(setting, list(other_launches(outcome, earlier))),
        ending=outcome.state,
    )


def _only_failed_to_restart(incident: Incident) -> bool:
    """A restart that cannot find its peers again says less than the failure before it."""
    return not incident.had_worked and (traits(incident.symptom).echo or incident.symptom == "rendezvous_failed")


def _why_unknown(incident: Incident) -> str:
    if incident.symptom == "child_failed":
        return "the error of the process that failed is not among the inputs, or is not one that gpuwhy knows"
    if incident.symptom == "crash":
        return "a segmentation fault does not say why; with PYTHONFAULTHANDLER=1, Python prints where"
    return "gpuwhy does not know this error"


def ranking(incident: Incident, measured: Sequence[Assessment] = (), also: Sequence[str] = ()) -> list[Ranked]:
    """Asks the causes that fit the symptom. A vague error may also be explained by a plain message before it, or by
    what the facts show against any cause."""
    fitting = incident.priors
    answers = {cause: CAUSES[cause].assess(incident) for cause in (*fitting, *also)}
    further = {*_SEEN_IN_THE_ERROR, *(_SEEN_BY_THE_CHECKS if were_checked(incident) else ())}
    if traits(incident.symptom).vague:
        plain = (seen.fault for seen in incident.faults[:200] if not seen.survived and seen.fault.weight != "clue")
        exact = (each.symptom for each in plain if not each.is_read_by_its_words and not traits(each.symptom).vague)
        further |= {cause for symptom in set(exact) for cause in list(priors(symptom))[:1]} - {"not_gpu"}
        further |= _SEEN_IN_THE_LAUNCH if incident.symptom not in ("child_failed", "unclear_error") else set()
    for cause in sorted(further - set(answers)):
        if is_at_least((found := CAUSES[cause].assess(incident)).support, "supported"):
            answers[cause] = found
    if "not_gpu" in answers and is_at_least(answers.get("stack.cache", UNKNOWN).support, "supported"):
        answers["not_gpu"] = UNKNOWN
    return rank(incident, fitting, answers, measured)


def _findings(incident: Incident, ranked: list[Ranked], most: int = 1) -> list[Finding]:
    standing = [each for each in ranked if each.weight]
    settled = next((each for each in standing if not each.separate and each.confidence == "certain"), None)
    shown = [each for each in standing if each.separate or settled in (None, each)]
    situation = Situation(incident)
    found = [_finding(situation, each, is_first=each is shown[0]) for each in shown[:most]]
    return [*(with_count(each, incident) for each in found[:1]), *found[1:]]


def _finding(situation: Situation, ranked: Ranked, *, is_first: bool) -> Finding:
    incident, cause, given, confidence = situation.incident, CAUSES[ranked.cause], ranked.assessment, ranked.confidence
    # What the catalogue says of a message is about the cause that usually prints it.
    message = incident.fault if given is None and [cause.id] == list(incident.priors)[:1] else None
    quoted = [*ranked.answer.evidence, incident.fault.source, incident.reported.source]
    if given is None:
        quoted = [incident.fault.source, *quoted, *(incident.last_crash.evidence if incident.last_crash else ())]
    elif given.evidence and (given.separate or not incident.faults):
        quoted = list(given.evidence)
    own_cure = ranked.answer.cure or (message and message.cure)
    fix = (given and given.fix) or fixes(situation, cause.id, is_first=is_first, own_cure=own_cure)
    test = None if confidence == "certain" else (given and given.next_test) or _test(situation, ranked)
    return Finding(
        cause.id,
        confidence,
        ranked.answer.summary or (message and message.says) or _seen(incident, ranked),
        (given and given.where) or with_rank_details(incident, _where(incident)).updated(ranked.answer.where),
        tuple({(each.source, each.line, each.text[:60]): each for each in quoted}.values()),
        tuple(fix),
        test,
        (given and given.action) or cause.action,
        situation.kind if cause.id == "memory.exhausted" else None,
    )


def _test(situation: Situation, ranked: Ranked) -> Step:
    incident = situation.incident
    is_open = ranked.confidence == "possible" and ranked.assessment is None and situation.vendor == "nvidia"
    sharper = advice.sharper_test(incident) if is_open and not situation.is_finished else None
    return sharper or next_test(situation, ranked.cause) or CAUSES[ranked.cause].test(incident)


def _seen(incident: Incident, ranked: Ranked) -> str:
    """For a cause that has no figures to give, the words that point to it."""
    if incident.crash:
        return incident.crash.site.summary
    cited = (seen.fault for seen in incident.faults if seen.fault.source in ranked.answer.evidence[:1])
    fault = incident.fault if incident.fault.source in ranked.answer.evidence[:1] else next(cited, incident.fault)
    line = fault.words or fault.source.text
    quoted = line if len(line) <= 120 else line[:120].rpartition(" ")[0] + "…"
    if ranked.answer.support == "unknown" and ranked.confidence == "possible":
        return f'"{quoted}" has several causes, and nothing among the inputs singles one out'
    return f'the job reported "{quoted}"'


def _where(incident: Incident) -> Where:
    if not incident.faults:
        return Where()
    rank, host = first_rank(incident)
    frame = incident.user_frame if rank is None or incident.fault.rank in (None, rank) else None
    named = (seen.fault.kernel for seen in incident.faults if seen.fault.symptom == incident.symptom)
    gpu = incident.gpu if incident.symptom != "ordinary_error" and incident.fault.rank in (None, rank) else None
    card = incident.card if gpu is not None else None
    return Where(
        host, rank, gpu, card.uuid if card else None, incident.fault.kernel or next(filter(None, named), None),
        frame.file if frame else None, frame.line if frame else None,
        incident.known_card_index if gpu is not None else None,
    ).updated(incident.last_crash and incident.last_crash.where)  # fmt: skip


def _with_other_posts(findings: list[Finding], others: list[Incident]) -> list[Finding]:
    """The other failures in a thread, each judged with its own environment."""
    theirs = [found[0] for other in others if (found := _findings(other, ranking(other)))]
    named = {finding.cause for finding in findings[:1]}
    different = {
        finding.cause: finding for finding in theirs if finding.cause not in named and finding.confidence != "possible"
    }
    alone = Step("give gpuwhy only the post that you mean")
    extra = [
        finding._replace(confidence="likely", summary=f"in another post: {finding.summary}", next_test=alone)
        for finding in different.values()
    ][:2]
    if extra and findings and findings[0].confidence == "certain":
        findings = [findings[0]._replace(confidence="likely", next_test=alone)]
    kept = [finding for finding in findings if finding.cause not in different][: MOST_FINDINGS - len(extra)]
    return [*kept[:1], *extra, *kept[1:]]


def _with_other_requests(findings: list[Finding], incident: Incident) -> list[Finding]:
    theirs = [found[0] for other in other_request_failures(incident) if (found := _findings(other, ranking(other)))]
    extra = {each.cause: each for each in reversed(theirs) if all(each.cause != own.cause for own in findings[:1])}
    kept = [finding for finding in findings if finding.cause not in extra][: MOST_FINDINGS - len(extra)]
    return [*kept[:1], *extra.values(), *kept[1:]] if kept else []


def _warnings(
    outcome: Outcome, setting: Setting, derived: list[ReportWarning], cause: str = ""
) -> tuple[ReportWarning, ...]:
    """One of each; what `run` saw for itself replaces what is only inferred."""
    noted = setting.all(ReportWarning)
    given = [warning for warning in noted if not is_read_again(warning, [*noted, *derived])]
    measured = {warning.id for warning in given}
    unique: dict[tuple[str, str], ReportWarning] = {}
    for warning in [*given, *(each for each in derived if each.id not in measured)]:
        unique.setdefault((warning.id, warning.summary), warning)
    cured = (with_cures(warning, outcome) for warning in unique.values() if _CAME_TRUE.get(warning.id) != cause)
    return tuple(sorted(cured, key=lambda warning: warning.id.startswith("harmless.")))


def _unique(unchecked: list[Unchecked]) -> tuple[Unchecked, ...]:
    return tuple(dict.fromkeys(unchecked))
