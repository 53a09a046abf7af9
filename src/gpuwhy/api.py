"""The Python interface."""

import os
from collections.abc import Sequence

from gpuwhy.engine.verdict import diagnose
from gpuwhy.logs.inputs import read_inputs, read_text
from gpuwhy.model import findings
from gpuwhy.model.errors import InputError
from gpuwhy.model.facts import Fact, Node


class Report(findings.Report):
    """The verdict on one job. `to_dict()` gives the JSON; printing it gives the terminal's text."""

    __slots__ = ()

    def __str__(self) -> str:
        from gpuwhy.report import text

        return text.render(self)

    def _repr_html_(self) -> str:
        from gpuwhy.report import html

        return html.fragment(self)


def explain(*paths: str | os.PathLike[str], text: str | None = None) -> Report:
    """Names the cause of a failed GPU job, from files, folders or records, and from `text`, taken as one job.

    Raises InputError if there is no input, or one is missing, unreadable, empty or binary.
    """
    if not paths and not (text and text.strip()):
        raise InputError("nothing to explain: give a path, or a text that is not empty")
    facts = read_inputs([os.fspath(path) for path in paths]) if paths else []
    return Report(*diagnose(facts + read_text(text, "<text>") if text else facts))


def headline_for(facts: Sequence[Fact], report: findings.Report) -> str | None:
    """What to say in place of "no failure found", if the input was not a job."""
    compares_nodes = any(isinstance(fact, Node) for fact in facts)
    return "no node would stop a GPU job" if compares_nodes and not report.failed else None
