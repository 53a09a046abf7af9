"""`%load_ext gpuwhy`: a cell that dies of a GPU error shows its diagnosis beneath."""

import os
import re
import sys
import traceback
from collections import deque
from typing import Any

from gpuwhy.engine.verdict import diagnose
from gpuwhy.host.live import live_facts
from gpuwhy.inside.imports import after_import, forget
from gpuwhy.inside.memory import saved_hooks
from gpuwhy.inside.memory.watch import Watch, is_supported
from gpuwhy.logs.inputs import read_text
from gpuwhy.model.census import Census
from gpuwhy.model.facts import Look, Moment, Sign
from gpuwhy.model.findings import Evidence, Finding, Report
from gpuwhy.record.load import as_shape
from gpuwhy.report import html, text

SOURCE = "<traceback>"
RESTART_NOW = "Restart the kernel. After this error every GPU call in this process fails, whatever you change."
RESTART_AFTER_FIX = (
    "Restart the kernel after the fix: it keeps the libraries and the GPU settings that it started with."
)

# These families are about a GPU whatever their messages say. A bad shape or a full disk needs no GPU.
_GPU_FAMILIES = ("memory.", "stack.", "device.", "hardware.")
_GPU_WORDS = re.compile(r"(?i)cuda|cudnn|cublas|cusolver|cusparse|cufft|curand|nccl|nvidia|\bgpu|\bhip|\bmps\b")
_FIXED_AT_START = ("stack.", "device.hidden", "memory.preallocated")


_watches: list[Watch] = []
_censuses: deque[dict[str, Any]] = deque(maxlen=1)


def load(shell: Any) -> None:
    if "torch" not in sys.modules:  # or else it may have set some already
        after_import("torch", saved_hooks.watch)
    for framework in ("torch", "jax"):
        after_import(framework, _watch)
    shell.events.register("post_run_cell", _after_cell)
    if last := getattr(sys, "last_value", None):
        _explain(shell, last, "now")


def unload(shell: Any) -> None:
    shell.events.unregister("post_run_cell", _after_cell)
    forget(saved_hooks.watch)
    forget(_watch)
    while _watches:
        _watches.pop().detach()


def _watch(framework: Any) -> None:
    """The census must be taken as the error is made: by the end of the cell, it has replaced the earlier traceback."""
    if is_supported(framework):
        _watches.append(Watch(framework, _censuses.append))
        _watches[-1].attach()


def _after_cell(result: Any) -> None:
    from IPython import get_ipython

    if result and result.error_in_exec:
        _explain(get_ipython(), result.error_in_exec, "failure")


def _explain(shell: Any, error: BaseException, moment: Moment) -> None:
    try:
        if report := _diagnosis(shell, error, moment):
            _show(shell, report._replace(findings=tuple(_in_cell(shell, finding) for finding in report.findings)))
    except Exception as fault:  # the user's traceback must not be buried under ours
        print(f"gpuwhy could not explain this error: {fault!r}", file=sys.stderr)


def _diagnosis(shell: Any, error: BaseException, moment: Moment) -> Report | None:
    """The machine is looked at only once the error is known to be about a GPU."""
    if not isinstance(error, Exception):  # an interrupt, or sys.exit
        return None
    facts = read_text("".join(traceback.format_exception(error)), SOURCE)
    facts.append(Sign(Evidence(SOURCE, None, "a cell failed"), "notebook"))
    if not _is_about_a_gpu(diagnose(facts)):
        return None
    for watch in _watches:
        watch.after(error)
    facts += [
        Look(Evidence("this kernel", None, ""), _by_cells(shell, as_shape(Census, census))) for census in _censuses
    ]
    return diagnose([*facts, *live_facts(moment, job_pid=os.getpid())])


def _is_about_a_gpu(report: Report) -> bool:
    cause = report.findings[0].cause if report.findings else ""
    if not report.failed or cause == "not_gpu":
        return False
    error = report.background.error
    return cause.startswith(_GPU_FAMILIES) or bool(error and _GPU_WORDS.search(error.text))


def _in_cell(shell: Any, finding: Finding) -> Finding:
    return finding._replace(where=finding.where._replace(file=_cell_name(shell, finding.where.file)))


def _by_cells(shell: Any, census: Census) -> Census:
    return census._replace(held=tuple(each._replace(file=_cell_name(shell, each.file)) for each in census.held))


def _cell_name(shell: Any, file: str | None) -> str | None:
    """In a notebook's terms: `In[3]`, in place of the temporary file that the kernel compiled it as."""
    name = file and shell.compile.format_code_name(file)
    return name[1] if name else file


def _show(shell: Any, report: Report) -> None:
    restart = None
    if report.background.needs_restart:
        restart = RESTART_NOW
    elif report.findings and report.findings[0].cause.startswith(_FIXED_AT_START):
        restart = RESTART_AFTER_FIX
    shell.display_pub.publish(
        {
            "text/plain": text.render(report) + (f"\n{restart}\n" if restart else ""),
            "text/html": html.fragment(report, folded=True, restart=restart),
        }
    )
