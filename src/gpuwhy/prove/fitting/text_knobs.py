"""The settings in the job's configuration files, and in a shell script that starts it."""

import re
from collections.abc import Iterator

from gpuwhy.knowledge.setting_roles import role_of, side_of
from gpuwhy.prove.fitting.job_files import JobFile
from gpuwhy.prove.fitting.knobs import Knob, Site, Variable

_ENTRY = r"""(?<![\w.$-])["']?(?P<name>[A-Za-z_][\w-]{0,60})["']? ?[:=] *["']?(?P<value>[\w-]{1,24})(?=["',}\s]|$)"""
_ARGUMENT = r"(?<!\S)(?P<name>--[\w.-]{1,60}(?=[ =])|[a-z_][\w.]{0,60}(?==))(?:=| +)(?P<value>\w{1,24})(?!\S)"
_DEFAULTED = r"\$\{(\w{1,60}):?[-=](\w{1,24})\}"


def text_knobs(file: JobFile) -> Iterator[Knob]:
    is_script, section = file.path.endswith("sh"), ""
    for number, line in enumerate(file.text.split("\n") if file.tree is None else (), 1):
        line = line[:2000].partition("#")[0]
        if heading := re.match(r"""\[?["']?(\w+)["']?(?:\]|: *\{?) *$""", line.strip()):
            section = heading[1]
        elif not line[:1].isspace() and not file.path.endswith(("toml", "ini", "cfg")):
            section = ""
        for found in re.finditer(_ARGUMENT if is_script else _ENTRY, line):
            name, value, before = found["name"], found["value"], line[: found.start("value")]
            if role := role_of(name, value):
                shown, flag = before[found.start() :], name if is_script else ""
                site = Site(file.path, number, len(before.encode()), value, "{}", shown, flag)
                yield Knob(name, role, value, site, side_of(name) or side_of(section))
        for name, value in re.findall(_DEFAULTED, line) if is_script else ():
            if role := role_of(name, value):
                yield Knob(name, role, value, Variable(name), side_of(name))
