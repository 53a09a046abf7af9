import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from support.reports import HEALTHY, PROVEN, SAMPLES, TAKEN, everywhere

from gpuwhy.report.json import render, render_each

SCHEMA = json.loads(files("gpuwhy").joinpath("report/schema.json").read_text())
DOCS = (Path(__file__).parents[2] / "docs" / "json.md").read_text(encoding="utf-8")


def closed(schema):
    """The shipped schema lets later releases add fields. This one finds a field that it forgot to describe."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return {**inner, "additionalProperties": False} if schema.get("type") == "object" else inner


@pytest.mark.parametrize("report", [*SAMPLES.values(), everywhere("x")])
def test_the_schema_describes_every_field(report):
    jsonschema.validate(json.loads(render(report)), closed(SCHEMA))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda report: report.update(failed=False),
        lambda report: report.pop("unchecked"),
        lambda report: report["findings"][0].update(confidence="sure"),
        lambda report: report["findings"][0]["evidence"][0].update(line="212"),
    ],
)
def test_the_schema_refuses_a_wrong_report(spoil):
    report = TAKEN.to_dict()
    spoil(report)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, SCHEMA)


def test_the_documented_example_is_valid_and_every_field_is_documented():
    jsonschema.validate(json.loads(re.search(r"```json\n(.*?)```", DOCS, re.DOTALL)[1]), closed(SCHEMA))
    for field in [*SCHEMA["properties"], *SCHEMA["$defs"]["finding"]["properties"]]:
        assert f"| `{field}` |" in DOCS


def test_only_prove_has_experiments():
    assert "experiments" not in json.loads(render(TAKEN))
    assert json.loads(render(PROVEN))["experiments"][1]["runs"] == 4


def test_any_text_comes_out_as_ascii_and_reads_back_unchanged():
    text = "\x1b[2J\x9b 显存 \udcff"
    page = render(everywhere(text))
    assert page.isascii()
    assert "\x1b" not in page
    assert json.loads(page)["findings"][0]["summary"] == text


def test_a_sweep_is_one_report_a_line_in_the_order_given():
    reports = [json.loads(line) for line in render_each([("b\n.log", HEALTHY), ("a.log", TAKEN)]).splitlines()]
    assert reports == [{"input": "b\n.log", **HEALTHY.to_dict()}, {"input": "a.log", **TAKEN.to_dict()}]
    jsonschema.validate(reports[1], closed(SCHEMA))
