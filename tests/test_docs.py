import re
import runpy
from pathlib import Path

import pytest

import gpuwhy
from gpuwhy.causes.registry import CAUSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_page_of_causes_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_causes.py"))
    assert generator["PAGE"].read_text() == generator["render"](), "run python docs/generate_causes.py"


def test_the_readme_shows_what_its_first_command_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    path, shown = re.search(r"gpuwhy explain (examples/\S+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S).groups()
    assert shown == str(gpuwhy.explain(path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_warning_id_is_listed():
    source = "".join(path.read_text() for path in Path(gpuwhy.__path__[0]).rglob("*.py"))
    used = set(
        re.findall(r'"((?:env|gpu|launch|host|probe|prove|node|harmless|slow|numeric)\.(?!json)[a-z_0-9]+)"', source)
    )
    documented = set(re.findall(r"`([a-z]+\.[a-z_0-9]+)`", "".join(page.read_text() for page in PAGES)))
    assert used - documented - set(CAUSES) == set()
