"""The settings that the job's command gives, or could give."""

import os
import re
from collections.abc import Iterator, Sequence

from gpuwhy.cures.command_line import CommandLine
from gpuwhy.knowledge.setting_roles import role_of, side_of
from gpuwhy.knowledge.shell_words import unquoted
from gpuwhy.model.sizes import Offered
from gpuwhy.prove.fitting.knobs import Flag, Knob, Word

# A record is only text: nothing else of it may become a word of a command.
_FLAG, _KEY, _WORD = r"--?[A-Za-z][\w.-]{0,80}", r"[A-Za-z_][\w.-]{0,100}", r"\w[\w.-]{0,40}"


def command_knobs(line: CommandLine, offered: Sequence[Offered], passes_words_on: bool) -> Iterator[Knob]:
    """`passes_words_on`: the command is a shell script that hands its arguments to the program."""
    given = {option.flag.lstrip("+"): option for option in line.options()}
    known: set[str] = set()
    for setting in offered:
        spellings = setting.flags if setting.source == "flag" else (setting.name,)
        form = {"flag": _FLAG, "override": _KEY}.get(setting.source)
        if not (form and spellings and all(re.fullmatch(form, each, re.ASCII) for each in spellings)):
            continue
        known.update(spellings)
        options = sorted(given[each] for each in spellings if each in given)
        value = (options[-1].value or "True") if options else setting.value
        value = str(value.lower() != "false") if setting.is_switch and value else value
        role = role_of(setting.name, value) or role_of(max(spellings, key=len), value)
        if role and (options or passes_words_on or _names(line, setting.file or "")):
            name = options[-1].flag if options else max(spellings, key=lambda each: (each[:2] == "--", "_" in each))
            choices = tuple(each for each in setting.choices if re.fullmatch(_WORD, each, re.ASCII))
            flag = Flag((name, *spellings), bool(options), setting.is_switch)
            yield Knob(name, role, value, flag, side_of(setting.name), choices)
    # Whatever reads the command, a setting that it gives can be changed.
    for name, option in given.items():
        if name not in known and option.value and (role := role_of(name, option.value)):
            yield Knob(option.flag, role, option.value, Flag((option.flag,), True), side_of(name))
    yield from _positional(line, offered)


def _positional(line: CommandLine, offered: Sequence[Offered]) -> Iterator[Knob]:
    """A bare number in the command that one of the job's variables holds, as after `batch = int(sys.argv[1])`."""
    values = {option.end - 1 for option in line.options()}
    for setting in (each for each in offered if each.source == "variable" and (each.value or "").isdecimal()):
        places = [at for at, word in enumerate(line.words) if word == setting.value and at not in values]
        if len(places) == 1 and (role := role_of(setting.name, setting.value)):
            yield Knob(setting.name.rpartition(".")[2], role, setting.value, Word(places[0]), side_of(setting.name))


def _names(line: CommandLine, program: str) -> bool:
    """Whether the command starts this program itself, so that a word added to it gets there."""
    modules = ("/" + os.path.normpath(program)).removesuffix(".py").removesuffix("/__main__")
    return any(
        os.path.basename(word) == os.path.basename(program) or modules.endswith("/" + word.replace(".", "/"))
        for word in map(unquoted, line.words)
    )
