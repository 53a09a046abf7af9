"""The labels that one job alone leaves in doubt, and that the whole tree settles."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpuwhy.jobs.judging import Judged
from gpuwhy.jobs.pairing import Found
from gpuwhy.model.survey import Job

_USUAL_NODE = re.compile(r"(?:gpu|node|cn|gcn|dgx|compute|worker|nid)[a-z-]{0,6}\d\d[\d-]*")
_IN_A_HOME = re.compile(r"(?:^|/)(?:\w{0,8}home\d?|users?|people|scratch)/([a-z][\w.-]{1,31})/")
_LOGIN = re.compile(r"[a-z][a-z\d._-]{1,31}")
_NO_LOGIN = re.compile(
    r"(?:exp(?:eriment)?|run|sweep|seed|fold|job|log|out(?:put)?|err(?:or)?|std|test|trial|train|eval|model|project|result"
    r"|slurm|pbs|lsf|condor|wandb|hydra|multirun|submitit|record|script|src|data|gpu|node|v|old|new|archive)s?(?![a-z])"
)
_FEWEST_HOMES = 3


def completed(found: Sequence[Found], judged: Sequence[Judged]) -> Iterator[Job]:
    shapes = {_shape(node) for each in judged for node in each.job.labels.nodes}
    # Where every job's GPUs start at 0, the cluster numbers them afresh, and they name no card.
    are_physical = any(each.printed.visible[:1] not in ((), ("0",)) for each in judged)
    owners = _names_of({each.owner for each in judged if each.owner is not None})
    folders = [_first_folder(each.job.input, its.top) for its, each in zip(found, judged, strict=True)]
    logins = {name for name in set(folders) if name and _LOGIN.fullmatch(name) and not _NO_LOGIN.match(name)}
    are_homes = len(logins) >= max(_FEWEST_HOMES, 0.75 * len(set(folders) - {None}))
    # A traceback shows a home folder where a healthy log does not, so that goes for the jobs beside it too.
    homes: dict[str | None, set[str]] = defaultdict(set)
    for each in (each for each in judged if each.printed.home):
        homes[each.job.labels.sweep].add(each.printed.home or "")
    all_homes = set[str]().union(*homes.values())
    for (job, printed, owner, _), folder in zip(judged, folders, strict=True):
        labels = job.labels
        user = labels.user or owners.get(owner) or (folder if are_homes and folder in logins else None)
        if not labels.nodes:
            words = [printed.lone_word or "", *re.split(r"[._]|-(?=[a-z]|\d{4})", os.path.basename(job.input))]
            named = (word for word in words if _USUAL_NODE.fullmatch(word) or (word and _shape(word) in shapes))
            labels = labels._replace(nodes=tuple(named)[:1])
        in_home = None if user or owner is None else _IN_A_HOME.search(job.input)
        cards = labels.cards or (printed.visible if are_physical and len(labels.nodes) == 1 else ())
        seen = homes[labels.sweep] if len(all_homes) > 1 else all_homes
        user = user or (in_home[1] if in_home else printed.home) or (min(seen) if len(seen) == 1 else None)
        yield job._replace(labels=labels._replace(user=user, cards=cards, sweep=labels.array or labels.sweep))


def _shape(node: str) -> str:
    return re.sub(r"\d", "0", node)


def _first_folder(path: str, top: str) -> str | None:
    folder, separator, _ = path[len(top) :].lstrip(os.sep).partition(os.sep)
    return folder if separator and top else None


def _names_of(owners: set[int]) -> dict[int | None, str]:
    """Files that were all gathered by one person say nothing by their owner."""
    names: dict[int | None, str] = {}
    if len(owners - {0}) > 1:
        import pwd

        for owner in owners - {0}:
            with suppress(KeyError):
                names[owner] = pwd.getpwuid(owner).pw_name
    return names
