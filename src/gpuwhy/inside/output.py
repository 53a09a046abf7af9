"""Writes what a look saw into the record, as `KIND.PID.json`."""

from __future__ import annotations

import os
import sys

from . import RECORD_FOLDER

_MOST_FILES = 256


def write(kind: str, seen: dict[str, object]) -> None:
    """It replaces this process's earlier file of that kind. gpuwhy.record.inside_files reads them."""
    import json  # not at every start, for --stall

    path = os.path.join(RECORD_FOLDER, f"{kind}.{os.getpid()}.json")
    if os.path.exists(path) or len(os.listdir(RECORD_FOLDER)) < _MOST_FILES:
        replace_file(path, json.dumps({"pid": os.getpid(), "rank": _rank(), **seen}).encode())


def replace_file(path: str, data: bytes) -> None:
    """In one step, since gpuwhy may be reading it."""
    with open(path + ".new", "wb") as file:
        file.write(data)
    os.replace(path + ".new", path)


def _rank() -> int | None:
    members = getattr(sys.modules.get("torch.distributed"), "GroupMember", None)
    group, given = members and members.WORLD, os.environ.get("RANK", "")
    return group.rank() if group is not None else int(given) if given.isdigit() else None
