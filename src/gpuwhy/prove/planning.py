"""Which experiment comes next: the one that best separates the suspected causes, for its cost."""

from collections.abc import Collection
from math import sqrt

from gpuwhy.model.findings import Unchecked
from gpuwhy.prove import moves, revealing, reversals, switches, value_checks
from gpuwhy.prove.case import Case
from gpuwhy.prove.experiment import Definition, Experiment

DEFINITIONS: tuple[Definition, ...] = (
    *reversals.DEFINITIONS, *moves.DEFINITIONS, *switches.DEFINITIONS, *revealing.DEFINITIONS,
    *value_checks.DEFINITIONS,
)  # fmt: skip
_DAMPING = 0.35  # a cheap run for an unlikely cause may come before a dear one for a likelier


def plan(case: Case, tried: Collection[object] = ()) -> tuple[list[Experiment], list[Unchecked]]:
    """The experiments worth making, the best first, and those that cannot be made here."""
    if case.is_measured:
        return [], []
    is_the_codes = case.control.is_plain_bug or case.failure.is_a_spoilt_loss
    definitions = value_checks.DEFINITIONS if is_the_codes else DEFINITIONS
    defined = [each for definition in definitions for each in definition(case)]
    experiments = [each for each in defined if isinstance(each, Experiment) and each.change.key not in tried]
    distinct: dict[object, Experiment] = {}
    for experiment in sorted(experiments, key=lambda each: -_worth(case, each)):
        if _worth(case, experiment) > 0:
            distinct.setdefault(experiment.change.key, experiment)
    return list(distinct.values()), [each for each in defined if isinstance(each, Unchecked)]


def _worth(case: Case, experiment: Experiment) -> float:
    """A change that would cure many causes at once tells little about which it is."""
    weights: list[float] = [case.weight(cause) ** _DAMPING for cause in experiment.causes] or [0.7]
    breadth = sum(weight > 0 for weight in weights) if experiment.cures else 1
    return experiment.promise * max(weights) / sqrt(max(breadth, 1) * experiment.slowdown)
