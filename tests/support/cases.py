"""The labelled fixtures."""

import json
import re
from pathlib import Path
from typing import NamedTuple

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDED = FIXTURES / "recorded"
RECORDED_LABELS = json.loads((RECORDED / "labels.json").read_text())


class Case(NamedTuple):
    title: str
    cause: str
    confidence: str | None
    expects: dict
    text: str


def _cases():
    for file in sorted((FIXTURES / "messages").glob("*.txt")):
        for block in re.split(r"(?m)^### ", file.read_text())[1:]:
            heading, text = block.split("\n", 1)
            labels, title = heading.split(": ", 1)
            labels, _, fix = labels.partition(" fix=")
            cause, *words = labels.split()
            confidence = words.pop(0) if words and re.fullmatch("certain|likely|possible", words[0]) else None
            expects = dict(word.partition("=")[::2] for word in words) | ({"fix": fix} if fix else {})
            yield Case(title, cause, confidence, expects, text)


MESSAGES = list(_cases())


def verdict(report):
    if not report.findings:
        return "unexplained" if report.failed else "healthy"
    return report.findings[0].cause
