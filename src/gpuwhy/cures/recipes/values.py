"""Steps for a bad index or number that the hook has seen."""

from gpuwhy.cures import advice
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.seen_values import can_be_checked, ran_on, seen_index, seen_number, were_checked
from gpuwhy.model.findings import Step


def _measured(situation: Situation) -> list[Step]:
    index, number = seen_index(situation.incident), seen_number(situation.incident)
    if index:
        from gpuwhy.cures.recipes.index_cures import index_cures

        return index_cures(situation, index.bad)
    if number and number.is_sure:
        from gpuwhy.cures.recipes.number_cures import number_cures

        return number_cures(situation, number.bad)
    return []


def mend_the_value(situation: Situation) -> Step | None:
    return next(iter(_measured(situation)), None)


def mend_the_value_otherwise(situation: Situation) -> Step | None:
    return next(iter(_measured(situation)[1:]), None)


def find_the_value(situation: Situation) -> Step | None:
    incident, command = situation.incident, advice.prove(situation.incident)
    if command is None or not can_be_checked(incident) or were_checked(incident) or ran_on(incident):
        return None
    text = "have the job rerun with checks inside it, which name the bad value, its module, its step and its line"
    return Step(text, command)


RECIPES = (mend_the_value, mend_the_value_otherwise, find_the_value)
