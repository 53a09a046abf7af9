"""Each row of the catalogue is tested by its own example and near miss."""

import os
import re

import pytest

import gpuwhy
from gpuwhy.knowledge.catalogue import FOLDER, catalogue
from gpuwhy.knowledge.waste import FALLBACK
from gpuwhy.logs.classify import readings
from gpuwhy.logs.inputs import read_text
from gpuwhy.logs.passage import readings as passages
from gpuwhy.logs.scan import found_in
from gpuwhy.model.facts import Fault
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.symptoms import Symptom

ROWS = [catalogue().row(index) for index in range(len(catalogue().blocks))]


def rows_of(name):
    with open(os.path.join(FOLDER, name), "rb") as file:
        blocks = set(file.read().split(b"[[message]]\n")[1:])
    return [row for block, row in zip(catalogue().blocks, ROWS, strict=True) if block in blocks]


def matched(text):
    (passage,) = passages("log", 1, text.encode(), may_be_wrapped=False)
    return [reading.row for reading in readings(passage, found_in(passage.flat))]


def meanings(text):
    """The symptoms and warnings that rows, and not guesses, give a text."""
    facts = read_text(text + "\n", "log")
    known = {fact.symptom for fact in facts if isinstance(fact, Fault) and not fact.is_read_by_its_words}
    return known | {fact.id for fact in facts if isinstance(fact, ReportWarning)}


def flaws(row):
    if not (row.source and row.near_miss and len(row.example) == len(row.text)):
        yield "needs a source, a near miss, and an example for each literal"
    if (row.symptom in Symptom.__args__) == bool(row.warning and row.says):
        yield "needs a known symptom, or else a warning and what it says"
    named = set(re.findall(r"\(\?P<(\w+)>", row.before + row.then))
    if row.warning and not named.issuperset(re.findall(r"\{(\w+)\}", row.says or "")):
        yield "says something that it does not capture"
    if row.warning == FALLBACK and not row.cure:
        yield "needs a cure"
    for literal, example in zip(row.text, row.example, strict=False):
        own = [each for each in matched(example) if (each.text, each.source, each.example) == row[:3]]
        if not own or literal.lower() not in " ".join(example.lower().split()) + " ":
            yield f"does not match {example!r}"
        elif own[0].symptom != "unknown_gpu_error" and (own[0].symptom or row.warning) not in meanings(example):
            yield f"is not read in {example!r}"
        elif row.warning and gpuwhy.explain(text=example).failed:
            yield "is taken for a failure"
    if (
        row.near_miss
        and any(each[:3] == row[:3] for each in matched(row.near_miss))
        and (row.symptom == "unknown_gpu_error" or (row.symptom or row.warning) in meanings(row.near_miss))
    ):
        yield f"is read in its near miss {row.near_miss!r}"


@pytest.mark.parametrize("name", sorted(os.listdir(FOLDER)))
def test_each_row_reads_its_example_and_not_its_near_miss(name):
    rows = rows_of(name)
    assert rows
    assert [f"{row.text[0]!r} {flaw}" for row in rows for flaw in flaws(row)] == []


def test_the_quick_index_agrees_with_the_parser():
    indexed = {literal: catalogue().rows_with(literal) for literal in catalogue().literals}
    parsed = {}
    for row in ROWS:
        for literal in row.text:
            parsed.setdefault(literal, []).append(row)
    assert [literal for literal in parsed if indexed.get(literal) != parsed[literal]] == []
    assert len(indexed) == len(parsed)
    assert all(literal.isascii() and len(literal) > 3 and "  " not in literal for literal in indexed)


def test_a_number_names_one_status():
    codes = [(row.library, row.code) for row in ROWS if row.code is not None]
    assert len(codes) == len(set(codes))


@pytest.mark.parametrize("form", ['    raise RuntimeError("{}")', "UserWarning: if you see `{}`, upgrade", "+ echo {}"])
def test_no_message_is_a_failure_when_it_is_only_quoted(form):
    plain = {
        literal
        for row in ROWS
        if not (row.then or row.before)
        for literal in row.text
        if not re.search("['\".]", literal)
    }
    assert [literal for literal in plain if gpuwhy.explain(text=form.format(literal) + "\n").failed] == []
