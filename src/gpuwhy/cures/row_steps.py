"""Turns a row into a step for this job: its text filled in, and its edit made to the user's command."""

import re
from collections.abc import Mapping

from gpuwhy.cures import advice
from gpuwhy.cures.command_line import CommandLine, Unspellable
from gpuwhy.cures.recipes import NO_USE, RECIPES
from gpuwhy.cures.situation import Situation
from gpuwhy.diagnosis.failed_command import failed_command
from gpuwhy.diagnosis.running_programs import takes_its_flags
from gpuwhy.knowledge.cure_rows import CureRow
from gpuwhy.model.findings import Step

__all__ = ["NO_USE", "step_of"]

_PLAIN_WORD = r"\w[\w.+/@:-]{0,200}"
_PLACEHOLDER = r"\{\{|\}\}|(?<![$%])\{([a-z_]+)\}"


class _NotKnown(Exception):
    pass


def step_of(row: CureRow, situation: Situation, captured: Mapping[str, str]) -> Step | None:
    """None if the row needs a value that is not known; NO_USE if the job already does what it says."""
    if any(map(situation.does, row.already)):
        return NO_USE
    if row.recipe:
        return RECIPES[row.recipe](situation)
    values = {**situation.values, **captured}
    try:
        settings = _settings(row, situation, values)
        text = _filled(row.text, values)
        if settings and "new" in values and "{new}" not in row.text:
            text += f"; here, {next(iter(settings))} goes from {values['old']} to {values['new']}"
        if settings is None or _is_done(row, situation, settings, values):
            return NO_USE
    except _NotKnown:
        return None
    try:
        step = Step(text, _command(row, situation, settings, values))
        return advice.in_its_environment(situation.incident, step) if row.install else step
    except (Unspellable, _NotKnown):
        return Step(text)


def _filled(template: str, values: Mapping[str, str], *, for_a_command: bool = False) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        if found[1] not in values:
            raise _NotKnown
        if for_a_command and not re.fullmatch(_PLAIN_WORD, values[found[1]]):
            raise Unspellable
        return values[found[1]]

    return re.sub(_PLACEHOLDER, value_of, template)


def _settings(row: CureRow, situation: Situation, values: dict[str, str]) -> dict[str, str] | None:
    """The flags to set, with `old` and `new` added to the values. None if a number is as low as it goes."""
    for flag in (*row.halve, *row.double):
        found = situation.words.find(flag, *situation.aliases(flag))
        old = (found[-1].value or "") if found else "0"
        if re.fullmatch(r"[1-9]\d{0,8}", old):
            new = int(old) // 2 if flag in row.halve else int(old) * 2
            values |= {"old": old, "new": str(new)}
            return {found[-1].flag: str(new)} if new else None
        if not re.fullmatch(r"0|-1|auto", old):  # such as 2k, which `set` might move the wrong way
            return {}
    return {flag: _filled(value, values) for flag, value in row.set.items()}


def _is_done(row: CureRow, situation: Situation, settings: Mapping[str, str], values: Mapping[str, str]) -> bool:
    variables = advice.for_vendor(situation.incident, {name: _filled(each, values) for name, each in row.env.items()})
    options = [re.sub(" ", "=", option, count=1).partition("=")[::2] for option in list(row.launcher.values())[:1]]
    done = [
        any(_is_met(row, situation, name, value) for name in (flag, *situation.aliases(flag)))
        for flag, value in (*settings.items(), *variables.items(), *options)
    ]
    command = failed_command(situation.incident)
    if row.unset and command and command.is_whole and _is_the_programs(row, situation):
        done.append(not situation.words.find(*row.unset))
    return bool(done) and all(done)


def _is_met(row: CureRow, situation: Situation, name: str, wanted: str) -> bool:
    now, then = _amount(situation.value_of(name) or ""), _amount(wanted)
    if row.toward and now and then:
        return now <= then if row.toward == "lower" else now >= then
    return situation.does(f"{name}={wanted}" if wanted or name in row.env else name)


def _amount(value: str) -> float | None:
    """Of `0.9` or `8g`."""
    found = re.fullmatch(r"(\d{0,12}\.?\d{1,6})([kmg]?)b?", value.lower())
    return float(found[1]) * 1024.0 ** " kmg".index(found[2] or " ") if found else None


def _is_the_programs(row: CureRow, situation: Situation) -> bool:
    command = failed_command(situation.incident)
    programs = [each for each in situation.programs if each.id in row.program or not row.program]
    return command is not None and any(takes_its_flags(program, command.words) for program in programs)


def _command(row: CureRow, situation: Situation, settings: Mapping[str, str], values: Mapping[str, str]) -> str | None:
    def exact(template: str) -> str:
        return _filled(template, values, for_a_command=True)

    incident = situation.incident
    if row.command:
        return re.sub(r"(?<![^ ])python(?= -)", lambda _: advice.python(incident), exact(row.command))
    if row.install:
        return advice.installer(incident).install(*map(exact, row.install))
    if not (settings or row.unset or row.launcher):
        variables = {name: exact(value) for name, value in row.env.items()}
        return advice.rerun(incident, **variables) if variables else None
    variables = advice.for_vendor(incident, {name: exact(value) for name, value in row.env.items()})
    original = advice.job_line(incident)
    if original is None:
        is_whole_cure = variables and not (settings or row.unset)
        return advice.exported(incident, **variables) if is_whole_cure else None
    for template in row.set.values() if settings.keys() == row.set.keys() else ():
        exact(template)
    line = _edited(original, row, situation, settings)
    for launcher, option in row.launcher.items():
        if len(row.launcher) == 1 or line.starts_with(launcher):
            line = line.with_launcher_option(launcher, exact(option))
    for name, value in variables.items():
        line = line.with_variable(name, value)
    return str(line) if line != original else None


def _edited(line: CommandLine, row: CureRow, situation: Situation, settings: Mapping[str, str]) -> CommandLine:
    may_add = _is_the_programs(row, situation) and not any(each.orders_flags for each in situation.programs)
    for flag, value in settings.items():
        aliases = situation.aliases(flag)
        if not (may_add or line.find(flag, *aliases)):
            raise Unspellable
        line = line.with_setting(flag, value, aliases)
    return line.without(*row.unset) if row.unset else line
