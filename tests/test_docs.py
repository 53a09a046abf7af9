"""The manual says what the product does: its quoted output, flags, ids and links."""

import argparse
import re
import runpy
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import gpuwhy
from gpuwhy.causes.registry import CAUSES
from gpuwhy.cli.main import build_parser
from gpuwhy.knowledge.catalogue import catalogue
from gpuwhy.knowledge.cure_rows import CureRow

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md")), ROOT / "examples" / "records" / "README.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

PARSER = build_parser()
(COMMANDS,) = (action.choices for action in PARSER._actions if isinstance(action, argparse._SubParsersAction))
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"


def text_of(page):
    return page.read_text(encoding="utf-8")


def tokens_of(page):
    blocks = MarkdownIt().enable("table").parse(text_of(page))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def code_in(page):
    """Each span of code, and each line of a block of code."""
    tokens = [token for token in tokens_of(page) if token.type in ("code_inline", "fence")]
    return [line for token in tokens for line in token.content.splitlines()]


def links_in(page):
    targets = [token.attrGet("href") or token.attrGet("src") for token in tokens_of(page)]
    return [target.partition("#")[::2] for target in targets if target and not re.match("https?:", target)]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags_of(parser):
    return {flag for action in parser._actions for flag in action.option_strings}


def flags_in(*pages):
    return {flag for page in pages for line in code_in(page) for flag in re.findall(FLAG, line)}


def quoted_reports(page):
    """The path of each stored record that a page explains, with the lines that it shows."""
    found = re.findall(r"^\$ .*gpuwhy explain ((?:examples|tests)/\S+)\n((?s:.*?))```", text_of(page), re.M)
    return [pytest.param(path, shown.splitlines(), id=Path(path).name) for path, shown in found]


def test_the_page_of_causes_is_current():
    generator = runpy.run_path(str(DOCS / "generate_causes.py"))
    assert text_of(generator["PAGE"]) == generator["render"](), "run python docs/generate_causes.py"


@pytest.mark.parametrize(("path", "shown"), [report for page in PAGES for report in quoted_reports(page)])
def test_a_shortened_report_has_only_lines_that_are_printed_and_in_their_order(path, shown, monkeypatch):
    monkeypatch.chdir(ROOT)
    printed = str(gpuwhy.explain(path)).splitlines()
    assert shown and shown == [line for line in printed if line in shown]


def test_the_readme_opens_with_the_commands_of_ci_and_with_what_a_log_alone_does_not_give():
    opening = text_of(README).partition("\n## ")[0]
    for command in (
        "pip install . && gpuwhy explain examples/records/list_fills_the_card",
        "pip install '.[test]' && pytest",
    ):
        assert command in opening and command in text_of(ROOT / ".ci" / "run")
    for record, culprit in {"list_fills_the_card": "all_scores", "neighbour_fills_the_card": "pid 1903"}.items():
        assert f"gpuwhy explain examples/records/{record}\n" in opening and culprit in opening
        assert culprit not in str(gpuwhy.explain(ROOT / "examples" / "records" / record / "output.log"))


def test_the_readme_quotes_the_command_that_fits_from_the_recorded_report():
    shown = re.search(r"\$ gpuwhy prove\n(.*?)```", text_of(README).partition("\n## ")[0], re.S)[1]
    assert "--batch-size" in shown and shown in text_of(ROOT / "examples" / "prove.txt")


def test_each_example_record_gets_the_cause_that_its_readme_gives():
    folder = ROOT / "examples" / "records"
    listed = dict(re.findall(r"^\| `(\w+)` \|.*\| `([a-z_.]+)`:", text_of(folder / "README.md"), re.M))
    assert listed == {path.name: gpuwhy.explain(path).findings[0].cause for path in folder.iterdir() if path.is_dir()}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_in(target))

    assert [link for link in links_in(page) if not leads_somewhere(*link)] == []


def test_the_readme_links_to_every_page():
    assert set(DOCS.glob("*.md")) - {ROOT / path for path, _ in links_in(README)} == set()


@each_page
def test_the_files_that_a_page_names_exist(page):
    folders = {folder.name: folder.parent for top in (ROOT, ROOT / "src" / "gpuwhy") for folder in top.iterdir()}
    named = [path for line in code_in(page) for path in re.findall(r"(?<![\w/.-])\w+/[\w/]+\.(?:py|c|md)\b", line)]
    ours = [folders[top] / path for path in named if (top := path.partition("/")[0]) in folders]
    assert [path for path in ours if not path.exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_on_its_commands_page(command):
    pages = [DOCS / f"{command}.md", DOCS / "sharing.md", *([DOCS / "slow.md"] if command == "explain" else [])]
    assert flags_of(COMMANDS[command]) - flags_in(*pages) == {"-h", "--help"}
    assert flags_of(PARSER) - flags_in(DOCS / "explain.md") == {"-h", "--help"}


@each_page
def test_every_flag_that_a_page_gives_a_command_exists(page):
    uses = [
        use for line in code_in(page) for use in re.findall(rf"(?:^|gpuwhy )({'|'.join(COMMANDS)}) ([^|&#]*)", line)
    ]
    if page.stem in COMMANDS:
        uses += [(page.stem, cell) for cell in re.findall(r"^\| (`-.*?) \|", text_of(page), re.M)]
    given = {(command, flag) for command, words in uses for flag in re.findall(FLAG, f" {words}".partition(" -- ")[0])}
    assert {(command, flag) for command, flag in given if flag not in flags_of(COMMANDS[command])} == set()


def test_every_warning_id_is_listed():
    source = "".join(text_of(path) for path in Path(gpuwhy.__path__[0]).rglob("*.py"))
    used = set(
        re.findall(r'"((?:env|gpu|launch|host|probe|prove|node|harmless|slow|numeric)\.(?!json)[a-z_0-9]+)"', source)
    )
    documented = {code for page in PAGES for code in code_in(page)}
    assert used - documented - set(CAUSES) == set()


@pytest.mark.parametrize(
    ("name", "row"), [("cures.md", CureRow), ("catalogue.md", catalogue().row(0))], ids=["cure", "message"]
)
def test_every_key_of_a_row_is_documented(name, row):
    assert set(row._fields) - set(code_in(DOCS / name)) == set()
