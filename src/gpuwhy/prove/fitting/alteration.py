"""New values for some knobs, as a job to run, a command to paste, and lines to edit."""

import json
import os
import shlex

from gpuwhy import inside
from gpuwhy.cures.command_line import CommandLine
from gpuwhy.prove.fitting.knobs import Flag, Knob, Site, Values, Variable, Word
from gpuwhy.prove.job import Job
from gpuwhy.prove.trial import CONTROL, Change


def line_of(job: Job) -> CommandLine:
    return CommandLine(tuple(map(shlex.quote, job.words)))


class Alteration:
    """Raises Unspellable if the command cannot be edited exactly."""

    def __init__(self, job: Job, values: Values) -> None:
        self.values = values
        line = line_of(job)
        for knob, value in values.items():  # first, since a flag may move them
            if isinstance(knob.means, Word):
                line = line.with_word(knob.means.at, value)
        for knob, value in values.items():
            if isinstance(knob.means, Flag):
                line = _with_flag(line, knob.means, value)
        self.job = job._replace(words=tuple(shlex.split(" ".join(line.words))))
        self._variables = {knob.means.name: new for knob, new in values.items() if isinstance(knob.means, Variable)}
        self._sites = {knob.means: _text(knob.means, new) for knob, new in values.items() if type(knob.means) is Site}
        self.has_new_command = len(self._sites) < len(values)

    @property
    def files(self) -> set[str]:
        return {site.file for site in self._sites}

    @property
    def label(self) -> str:
        return (
            ", ".join(dict.fromkeys(self._words(knob, value) for knob, value in self.values.items())) or CONTROL.label
        )

    @property
    def change(self) -> Change:
        edits = [
            {
                "file": site.file,
                "line": site.line,
                "column": site.column,
                "old": site.old,
                "new": new,
                "flag": site.flag,
            }
            for site, new in self._sites.items()
        ]
        return Change(self.label, {**self._variables, inside.RESIZE: json.dumps(edits)})

    @property
    def command(self) -> str:
        return self.job.command_line(self._variables)

    @property
    def edits(self) -> list[str]:
        return [
            f"{self._place(site)}: {site.shown}{site.old} -> {new}"
            if site.old
            else f"{self._place(site)}: add {new.strip(', ')} to {site.shown}(...)"
            for site, new in self._sites.items()
        ]

    def _words(self, knob: Knob, value: str) -> str:
        if isinstance(knob.means, Site):
            return f"{knob.name} {value} ({self._place(knob.means)})"
        if isinstance(knob.means, Flag) and knob.name.startswith("-"):
            return knob.name if knob.means.is_switch else f"{knob.name} {value}"
        return f"{knob.name}={value}"

    def _place(self, site: Site) -> str:
        path = os.path.relpath(site.file, os.path.realpath(self.job.cwd))
        return f"{site.file if path.startswith('..') else path}:{site.line}"


def _with_flag(line: CommandLine, flag: Flag, value: str) -> CommandLine:
    given = [option for option in line.options() if option.flag in flag.spellings]
    if given and not flag.is_switch:
        return line.with_value(given[-1], value)
    if flag.is_switch or flag.spellings[0].startswith("-"):
        return line.with_setting(flag.spellings[0], "" if flag.is_switch else value, flag.spellings)
    return line.with_added(flag.spellings[0], value)  # another section may have a key of this name


def _text(site: Site, value: str) -> str:
    """A switch is spelt as the file spells it, and a word is quoted where a number stood in Python."""
    if site.old == "false":
        return value.lower()
    is_bare_word = (
        site.file.endswith(".py") and site.form == "{}" and not (value.isdecimal() or value in ("True", "False"))
    )
    return f'"{value}"' if is_bare_word else site.form.replace("{}", value)
