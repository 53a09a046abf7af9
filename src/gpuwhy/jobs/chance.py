"""How often chance alone would bunch failures so."""

from collections.abc import Sequence
from functools import lru_cache
from math import exp, lgamma, log

_RATES_IN_A_SPELL = (0.15, 0.4, 0.7, 0.95)


@lru_cache(maxsize=4096)
def of_at_least(failed: int, jobs: int, all_failed: int, all_jobs: int) -> float:
    """That so many of these jobs would fail, were the failures dealt at random among all: Fisher's exact test."""
    total = 0.0
    for count in range(max(failed, jobs + all_failed - all_jobs), min(jobs, all_failed) + 1):
        ways = _log_choices(all_failed, count) + _log_choices(all_jobs - all_failed, jobs - count)
        total += (term := exp(ways - _log_choices(all_jobs, jobs)))
        if term < total * 1e-9 or not total:
            break
    return min(total, 1.0)


def _log_choices(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)


def densest_spell(failures: Sequence[int], jobs: int) -> tuple[int, int] | None:
    """Of the places at which jobs in a row failed, the first and last of the stretch that is least like the rest."""
    usual, best, spell = len(failures) / jobs, 0.0, None
    for rate in (rate for rate in _RATES_IN_A_SPELL if rate > usual):
        gain, cost = log(rate / usual), log((1 - usual) / (1 - rate))
        score, first, previous = 0.0, failures[0], failures[0] - 1
        for place in failures:
            score -= (place - previous - 1) * cost
            score, first = (gain, place) if score <= 0 else (score + gain, first)
            best, spell = (score, (first, place)) if score > best else (best, spell)
            previous = place
    return spell
