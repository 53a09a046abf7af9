"""The warnings of a job that wastes its GPU, each with its cures."""

from collections.abc import Sequence

from gpuwhy.cures.selection import fixes
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.incident import incident_at
from gpuwhy.diagnosis.outcome import Outcome
from gpuwhy.knowledge.waste import NAN, WASTE
from gpuwhy.model.facts import LossPoint, SpoiltLoss
from gpuwhy.model.findings import ReportWarning, Where
from gpuwhy.model.loss_streak import HOOK


def nan_warning(spoilt: SpoiltLoss) -> ReportWarning:
    first, last = spoilt.first, spoilt.last
    what = "gradient norm" if spoilt.is_gradient_norm else "loss"
    before = "" if spoilt.before is None else f" (it was {spoilt.before:.4g} before)"
    value = spoilt.value
    if _moment(first):
        change = f"has been {value} since {_moment(first)}"
    else:
        change = f"was {value} at its first reading" if spoilt.before is None else f"became {value}"
    still = f"still was at {_moment(last)}" if _moment(last) else "has stayed so"
    summary = f"the {what} {change}{before}, and {still}"
    where = Where(first.process.host, first.process.rank, step=first.step)
    return ReportWarning(NAN, summary, tuple(dict.fromkeys((first.source, last.source))), where)


def _moment(point: LossPoint) -> str:
    step = point.counter if point.step is None else f"step {point.step}"
    return " of ".join(filter(None, (step, point.epoch and f"epoch {point.epoch}")))


def is_read_again(noted: ReportWarning, warnings: Sequence[ReportWarning]) -> bool:
    """`run` notes what it reads in the output. The log says it better, with lines, unless it has lost that part."""
    if noted.id not in WASTE or not noted.evidence or noted.evidence[0].line:
        return False
    if noted.id == NAN and noted.evidence[0].source == HOOK:
        return _best_of_the_loss(warnings) != noted
    quoted = (each.evidence[0] for each in warnings if each.id == noted.id and each.evidence)
    return any(each.line and each.text == noted.evidence[0].text for each in quoted)


def _best_of_the_loss(warnings: Sequence[ReportWarning]) -> ReportWarning:
    """Each task's hook reads the same NaN. A log's version wins, and else the first rank's to have it."""
    told = (each for each in warnings if each.id == NAN and each.evidence)
    return min(told, key=lambda each: (each.evidence[0].source == HOOK, each.where.step or 0, each.where.rank or 0))


def with_cures(warning: ReportWarning, outcome: Outcome) -> ReportWarning:
    """A fix that it comes with is its message's own, and is weighed against the rows."""
    if warning.id not in WASTE:
        return warning
    situation = Situation(incident_at(outcome, warning))
    own_cure = next((step.text for step in warning.fix), None)
    return warning._replace(fix=tuple(fixes(situation, warning.id, is_first=False, own_cure=own_cure)))
