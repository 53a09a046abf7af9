"""The folders in a path that are named after a person or a group."""

import re
from collections.abc import Iterator

from gpuwhy.report.redaction.rules import Private, Rule, Rules, found
from gpuwhy.report.redaction.vocabulary import is_ordinary

_PATH = re.compile(r"(?:(?<![\w.~)}\]-])(?<!:/)|(?<= -[IL])|(?<=\\[nt]))(?:/[\w.+@-]{1,80}){2,12}/?")
_NUMBERED = r"(?:[_-]?(?:data|disk|share|fs))?[_-]?\d{0,3}[a-z]?"
_HOMES = re.compile(r"(?i)\w{0,12}homes?(?:\d{0,3}|[._]\w{1,20})|users\d{0,2}|u|people")
_SHELVES = re.compile(r"(?i)users|staff|students?|guests|faculty|(?:group|grp)\w{0,12}|\w|\d{1,5}|sd[a-z]?\d?")
_PARALLEL_DISKS = rf"(?:gpfs|lustre|beegfs|ceph|weka|vast|panfs){_NUMBERED}"
_OF_GROUPS = re.compile(rf"(?i){_PARALLEL_DISKS}|(?:proj(?:ects?|appl)?|groups?|labs?|teams?|rech)\d{{0,3}}")
_DISKS = re.compile(
    rf"(?i){_OF_GROUPS.pattern.removeprefix('(?i)')}|\w{{0,12}}(?:scratch|_work|swork|sstore)\w{{0,8}}|checkpoint"
    r"|(?:data|mnt|media|nfs|nas|[a-z]{1,8}fs|fsx?|raid|ssd|hdd|nvme|disk|storage|store|vol(?:ume)?s?|export|net|cluster"
    rf"|global|general|local|shared?|work|workspace|nobackup){_NUMBERED}"
)
_NOBODYS_HOMES = ("linuxbrew", "Shared", "Public")
_SYSTEMS_OWN = frozenset(
    {"usr", "opt", "lib", "lib64", "etc", "proc", "sys", "dev", "var", "run", "tmp", "root", "app"}
)
_IN_A_HOME = re.compile(
    r"(?i)\.(?:cache|conda|local|config|ssh|triton|pyenv|netrc)|(?:mini|ana|micro)(?:conda|forge|mamba)\d?"
)
_GROUPS_NAME = re.compile(
    r".*(?:lab|group|grp|proj|team).*|(?:def|rrg|ctb|pi)[_-].+|[A-Z][A-Za-z]{0,3}[A-Z]\w*|[A-Za-z]{1,5}\d{4,}[a-z]?"
)
_LOGIN = re.compile(r"[a-z][a-z0-9._]{2,23}")

_RULES = Rules(
    # C:\Users\Alice Smith\, \\wsl$\Ubuntu\home\alice, ~alice/
    Rule(
        ("users",), r"""(?i)(?:\\|[a-z]:/|/mnt/[a-z]/)Users[\\/]{1,8}(?P<it>[^\\/:"'<>|]{1,40}(?=[\\/])|[\w.-]{1,40})"""
    ),
    Rule(("home\\",), r"\\home\\{1,8}(?P<it>[\w.-]{1,40})"),
    Rule(("~",), r"(?<![\w/])~(?P<it>[A-Za-z][\w.-]{0,40})/"),
    Rule(("home/",), r"home/[0-9a-f]{2}/[0-9a-f]/(?P<it>\w{2,40})"),  # spread by a hash
    # in a path that is cut short, relative or part of an address
    Rule(("home",), r"(?:[\w.~/]/home/|\\/home\\/|%2[Ff]home%2[Ff])(?P<it>\w[\w.-]{1,40})(?=[/\\%])"),
    Rule(("/user",), r"\b(?:s3a?|gs|oss|hdfs)://\S{0,200}?/users?/(?P<it>\w[\w.-]{1,40})/"),
)


def find(line: str) -> Iterator[Private]:
    yield from (found("user", match) for match in _RULES.matches(line) if not _SHELVES.fullmatch(match["it"]))
    for path in _PATH.finditer(line) if "/" in line else ():
        parts = path[0].rstrip(".").split("/")[1:]
        for place in {*_under_homes(parts), *_on_a_disk(parts), *_holding_a_homes_folders(parts)}:
            start = path.start() + 1 + sum(len(part) + 1 for part in parts[:place])
            is_a_guess = parts[0] == "workspace" and place == 1  # in a container it more often holds checkouts
            yield Private("user", start, start + len(parts[place]), is_a_guess)


def _under_homes(parts: list[str]) -> Iterator[int]:
    """/home/alice, /gpfs/users/staff/a/alice, /home/smithlab/alice"""
    for place, part in enumerate(parts[:-1]):
        if "packages" in part:
            return
        if _HOMES.fullmatch(part) or (part == "user" and (place == 0 or len(parts[place + 1]) == 1)):
            place += 1
            while any(parts[place + 1 :]) and (_SHELVES.fullmatch(parts[place]) or _OF_GROUPS.fullmatch(parts[place])):
                place += 1
            if parts[place] and not parts[place].startswith((".", *_NOBODYS_HOMES)):
                yield place
                yield from _member(parts, place) if _is_a_groups(parts, place) else ()
            return


def _on_a_disk(parts: list[str]) -> Iterator[int]:
    """The first folder on a shared disk is usually a person's or a group's: /data/alice, /scratch/gpfs/alice."""
    disk = next((place for place, part in enumerate(parts[:3]) if _DISKS.fullmatch(part)), None)
    if disk is None or parts[0] in _SYSTEMS_OWN or (disk and is_ordinary(parts[0]) and parts[disk] == "data"):
        return
    place = _past_disks(parts, disk)
    if any(map(_HOMES.fullmatch, parts[:place])):
        return
    if not _may_be_a_name(parts, place):
        yield from _member(parts, place) if parts[place - 1].startswith(("group", "lab", "team", "rech")) else ()
        return
    if parts[0] != "workspace" or _LOGIN.fullmatch(parts[place]):
        yield place
        yield from _member(parts, place) if _is_a_groups(parts, place) else ()
    for later, part in enumerate(parts[place : place + 4], place):  # /lustre/orion/project/scratch/alice
        yield from _member(parts, later) if part in ("scratch", "work") else ()
        if later > place and _OF_GROUPS.fullmatch(part) and _may_be_a_name(parts, later + 1):
            yield from (later + 1, *_member(parts, later + 1))


def _holding_a_homes_folders(parts: list[str]) -> Iterator[int]:
    for place, following in enumerate(parts[2:], 1):
        if _IN_A_HOME.fullmatch(following) and _LOGIN.fullmatch(parts[place]) and _may_be_a_name(parts, place):
            yield from () if _DISKS.fullmatch(parts[place]) else (place,)


def _is_a_groups(parts: list[str], place: int) -> bool:
    has_shelves = len("".join(parts[place + 1 : place + 2])) == 1
    return bool(_OF_GROUPS.fullmatch(parts[place - 1]) or _GROUPS_NAME.fullmatch(parts[place]) or has_shelves)


def _member(parts: list[str], group: int) -> Iterator[int]:
    place = _past_disks(parts, group + 1)
    if _may_be_a_name(parts, place) and _LOGIN.fullmatch(parts[place]):
        yield place


def _past_disks(parts: list[str], place: int) -> int:
    while parts[place:] and any(each.fullmatch(parts[place]) for each in (_DISKS, _SHELVES, _HOMES)):
        place += 1
    return place


def _may_be_a_name(parts: list[str], place: int) -> bool:
    part = parts[place] if parts[place:] else ""
    is_a_file = place == len(parts) - 1 and not re.fullmatch(r"[a-z][a-z0-9]+", part)
    words = re.findall(r"[A-Za-z]{3,}", part)[: None if _LOGIN.fullmatch(part) else 1]  # max_muster, but not coco-stuff
    is_common = words and all(map(is_ordinary, words)) and not _GROUPS_NAME.fullmatch(part)
    return part[:1].isalpha() and not (is_a_file or is_common or is_ordinary(part) or _IN_A_HOME.fullmatch(part))
