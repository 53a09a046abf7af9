"""`explain --jobs` on a screen, for programs, for spreadsheets and in a browser."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from support.browser import chromium
from support.job_trees import WORK, printed, raised, reports, rows, survey, with_a_bad_node, write
from support.launching import Terminal

from gpuwhy.cli.main import main
from gpuwhy.engine.verdict import diagnose
from gpuwhy.logs.haste import Haste
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.report import survey_text

ATTACK = "ValueError: </td></script><img src=x onerror=window.ran=1> \x1b[2J hf_AbCdEfGhIjKlMnOpQrStUv in /home/u07/a"
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    cluster = with_a_bad_node(tmp_path_factory.mktemp("cluster"))
    cluster.run("u07", "gpu002", ATTACK)
    return cluster.with_sacct()


@pytest.mark.parametrize(("width", "height"), [(80, 24), (120, 40), (60, 24)])
def test_it_fits_one_screen(tree, width, height):
    lines = survey_text.render(survey(tree), width=width, height=height).splitlines()
    assert len(lines) < height
    assert max(len(line) for line in lines if "scontrol" not in line) <= width
    assert all(words in " ".join(lines) for words in ("of 201 jobs failed", "drain gpu017", "hardware.fault"))
    assert "\x1b" not in "".join(lines)


def test_json_has_a_valid_report_a_line(tree):
    validator = jsonschema.Draft202012Validator(json.loads(files("gpuwhy").joinpath("report/schema.json").read_text()))
    found = reports(tree)
    assert len(found) == 201
    for job, report in found.items():
        validator.validate(report)
        assert report["input"].endswith(f"-{job}.out")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "a;=1", "\t=1"])
def test_no_cell_of_the_csv_is_a_formula(tmp_path, name):
    write(tmp_path, {f"x/{name}x.out": raised(f"ValueError: x;{name}")})
    [row] = rows(tmp_path / "x").values()
    assert list(row) == ["job", "user", "node", "outcome", "cause", "error"]
    assert name.strip().lstrip("-").replace(";", ";'") in row["job"]
    assert not any(part.strip().startswith(tuple("=+-@")) for cell in row.values() for part in cell.split(";"))


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_a_page_hides_names_unless_it_is_told_not_to(tree, name):
    private = ("gpu017", "u07", "hf_AbCd") if name == "html" else ("gpu017",)
    hidden, kept = printed(tree, "--format", name), printed(tree, "--format", name, "--no-redact")
    assert not any(word in hidden for word in private)
    assert all(word in kept for word in private)
    assert "drain host-13" in hidden.lower()


def test_the_page_sorts_and_filters_and_log_text_stays_text(tree, tmp_path):
    printed(tree, "-o", tmp_path / "jobs.html", "--no-redact")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 380, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "jobs.html").as_uri())

        def column(number):
            return page.locator(f"#jobs tbody td:nth-child({number})").all_inner_texts()

        assert len(column(1)) == 201
        page.get_by_role("button", name="Job", exact=True).press("Enter")
        assert column(1) == sorted(column(1))
        page.locator("#jobs th").first.click()
        assert column(1) == sorted(column(1), reverse=True)
        page.locator("#nodes .gw-blamed").click()
        assert column(3) == ["gpu017"] * 16
        page.check("#failed")
        assert len(column(1)) == 14
        page.locator("#nodes .gw-blamed").click()
        page.fill("#filter", "U07 onerror")
        assert "<img src=x" in column(7)[0]
        assert page.inner_text("#count") == "1 of 201 jobs"
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 380]
        assert len(requests) == 1


def test_a_terminal_shows_progress_and_a_pipe_none(tree):
    command = [sys.executable, "-m", "gpuwhy", "explain", "--jobs", str(tree)]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    with Terminal(command) as terminal:
        terminal.expect("reading")
        terminal.expect("drain gpu017")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--jobs"], "needs the folders"),
        (["--jobs", "missing"], "no such folder"),
        (["--jobs", "empty"], "no job under empty"),
        (["--jobs", "--each", "."], "takes none of"),
        (["--format", "csv", "a.out"], "needs --jobs"),
        (["--jobs", ".", "-o", "a.out"], "would overwrite an input"),
        (["--jobs", ".", "-o", "jobs.csv"], "would overwrite an input"),
    ],
)
def test_bad_usage_is_refused_and_nothing_is_lost(tmp_path, monkeypatch, capsys, words, said):
    given = {"a.out": WORK, "jobs.csv": "JobID,State\n1,FAILED\n", "empty/notes": ""}
    monkeypatch.chdir(write(tmp_path, given))
    assert main(["explain", *words]) == 2
    assert said in capsys.readouterr().err
    assert {name: (tmp_path / name).read_text() for name in given} == given


def test_a_log_that_is_read_in_a_hurry_gets_the_verdict_that_it_gets_alone(tmp_path):
    logs = [path for path in FIXTURES.rglob("*.log") if path.stat().st_size > 200]
    assert len(logs) > 50
    for path in logs:
        write(tmp_path, {"long.log": (WORK * 200).encode() + path.read_bytes()})
        alone, hurried = (diagnose(read_inputs([str(tmp_path / "long.log")], haste=it)) for it in (None, Haste()))
        assert (alone.outcome, alone.error, alone.findings[:1] and alone.findings[0][:2]) == (
            (hurried.outcome, hurried.error, hurried.findings[:1] and hurried.findings[0][:2])
        ), path
