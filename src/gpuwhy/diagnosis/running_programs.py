"""Which programs a job ran, and in what sort of place."""

import re
from functools import lru_cache
from itertools import pairwise

from gpuwhy.diagnosis.incident import Incident, Setting
from gpuwhy.knowledge.programs import PROGRAMS
from gpuwhy.knowledge.programs.program import Program
from gpuwhy.knowledge.shell_words import CONTAINER_TOOLS, program_name
from gpuwhy.model.facts import Member, Sign


def takes_its_flags(program: Program, words: tuple[str, ...]) -> bool:
    flags, run, images = _names_in(words)
    is_its_image = any(f"/{image}".endswith(f"/{own}") for image in images for own in program.commands if "/" in own)
    return is_its_image or not (flags.isdisjoint(program.flags) and run.isdisjoint(program.commands))


@lru_cache(maxsize=16)
def _names_in(words: tuple[str, ...]) -> tuple[set[str], set[str], set[str]]:
    """A command's flags, what it may run, and the images that it may start."""
    after_a_flag = {word for flag, word in pairwise(words) if flag.startswith("-") and "=" not in flag}
    modules = {word for flag, word in pairwise(words) if flag == "-m" and "/" not in word}
    run = {program_name(word) for word in words if word not in after_a_flag or word.endswith(".py")}
    images = {word.partition(":")[0] for word in words} if set(words[:2]).intersection(CONTAINER_TOOLS) else set()
    return {word.partition("=")[0] for word in words}, run | modules, images


def programs_of(incident: Incident) -> list[Program]:
    """The outermost first."""
    # An environment is often named after a program that this job does not run.
    calls = re.sub(r"/\.?envs/[^/]+/", "/", " ".join(f"/{call}" for call in incident.calls).lower())
    named = {sign.name for sign in incident.all(Sign)} | {incident.framework}
    named.update(_in_calls(calls), *(_taking(command.words) for command in incident.commands[:3]))
    return [program for program in PROGRAMS.values() if program.id in named]


@lru_cache(maxsize=64)  # the jobs of a sweep die in the same frames
def _in_calls(calls: str) -> list[str]:
    return [program.id for program in PROGRAMS.values() if any(map(calls.__contains__, program.paths))]


@lru_cache(maxsize=64)
def _taking(words: tuple[str, ...]) -> list[str]:
    return [program.id for program in PROGRAMS.values() if takes_its_flags(program, words)]


def within_reach(found: list[Program]) -> list[Program]:
    """Those whose settings the user can change."""
    hidden = {name for program in found for name in program.hides}
    shown = [program for program in found if program.id not in hidden]
    return [program for program in shown if program.finished] or shown


def places_of(setting: Setting) -> set[str]:
    platform, signs = setting.platform, {sign.name for sign in setting.all(Sign)} - PROGRAMS.keys()
    places = {*signs, platform.system or "", platform.scheduler or ""}
    if platform.container or signs & {"docker", "apptainer"}:
        places.add("container")
    if "hosted" in signs:
        places.add("notebook")
    if setting.variable("CONDA_PREFIX") and not setting.variable("VIRTUAL_ENV"):
        places.add("conda")
    if any(card.name and ("Orin" in card.name or "Tegra" in card.name) for card in setting.devices):
        places.add("jetson")
    ranks = any(member.rank or (member.world_size or 0) > 1 for member in setting.all(Member))
    if ranks or (isinstance(setting, Incident) and setting.fault.rank is not None):
        places.add("ranks")
    return places - {""}
