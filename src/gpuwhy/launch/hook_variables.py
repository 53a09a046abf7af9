"""The variables that load the hook into a job's Python processes."""

import contextlib
import os
from collections.abc import Mapping

from gpuwhy import inside
from gpuwhy.inside.ptracer import identity
from gpuwhy.launch.crash_library import crash_variables
from gpuwhy.record.file_names import INSIDE_FOLDER

_PTRACE_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"


def on_the_path(given: Mapping[str, str]) -> dict[str, str]:
    """This alone loads it, with nothing to do."""
    return {"PYTHONPATH": os.pathsep.join([inside.STARTUP_FOLDER, *_other_entries(given)])}


def hook_variables(record_folder: str, given: Mapping[str, str]) -> dict[str, str]:
    folder = os.path.join(record_folder, INSIDE_FOLDER)
    os.mkdir(folder, 0o700)
    return {**on_the_path(given), inside.FOLDER: folder, **crash_variables(), **_tracer_variables()}


def without_outer_hook(given: Mapping[str, str]) -> dict[str, str]:
    """Takes out the hook of an enclosing `gpuwhy run`: it is not the user's, and writes to another record."""
    if inside.FOLDER not in given:
        return dict(given)
    kept = {name: value for name, value in given.items() if name not in (*inside.VARIABLES, "PYTHONPATH")}
    entries = _other_entries(given)
    return {**kept, "PYTHONPATH": os.pathsep.join(entries)} if entries else kept


def _tracer_variables() -> dict[str, str]:
    """At 0 nobody need be named, and above 1 it does not help."""
    with contextlib.suppress(OSError), open(_PTRACE_SCOPE) as scope:
        if scope.read().strip() == "1":
            return {inside.TRACER: identity(os.getpid())}
    return {}


def _other_entries(given: Mapping[str, str]) -> list[str]:
    entries = given["PYTHONPATH"].split(os.pathsep) if given.get("PYTHONPATH") else []
    return [entry for entry in entries if entry != inside.STARTUP_FOLDER]
