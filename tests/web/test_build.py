import gzip
import os
import shutil
import subprocess
import sys

import pytest
from support.visiting import BUILD, build


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_without_npm(tmp_path):
    done = build(tmp_path / "site", env=os.environ | {"PATH": str(tmp_path)})
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert "install Node.js" in done.stderr


@pytest.mark.parametrize(("given", "why"), [(".", "holds other files"), ("index.html", "is a file")])
def test_somebody_elses_files_are_left_alone(tmp_path, given, why):
    (tmp_path / "index.html").write_text("my thesis")
    done = build(tmp_path / given)
    assert (done.returncode, files_in(tmp_path)) == (2, {"index.html": b"my thesis"})
    assert why in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="its npm is a shell script")
@pytest.mark.parametrize(
    ("npm", "why"),
    [("echo no network >&2; exit 1", "no network"), ('echo other > "pyodide-${3#*@}.tgz"', "checksum")],
)
def test_when_npm_does_not_give_pyodide(tmp_path, npm, why):
    (tmp_path / "npm").write_text(f"#!/bin/sh\n{npm}\n")
    (tmp_path / "npm").chmod(0o755)
    done = build(tmp_path / "site", env=os.environ | {"PATH": str(tmp_path)})
    assert (done.returncode, why in done.stderr, (tmp_path / "site").exists()) == (2, True, False)


@pytest.mark.slow
def test_a_rebuild_renames_what_changed_and_removes_only_its_own(site, tmp_path):
    checkout, again = tmp_path / "checkout", shutil.copytree(site, tmp_path / "site")
    for name in ("src", "web", "examples", "tests/fixtures/recorded"):
        shutil.copytree(BUILD.parents[1] / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(BUILD.parents[1] / name, checkout)
    with open(checkout / "web/worker/answer.py", "a") as file:
        file.write("# changed\n")
    (again / "runtime/notes.txt").write_text("mine")
    (tmp_path / "outside").write_text("mine")
    with open(again / ".gpuwhy-site", "a") as file:
        file.write("\n../outside")
    source, before = files_in(checkout), files_in(again)

    subprocess.run([sys.executable, "web/build.py", again], cwd=checkout, check=True)

    after = files_in(again)
    assert [name.split("/")[-1] for name in before.keys() ^ after.keys()] == ["answer.py.bin"] * 2
    assert {name for name in before.keys() & after.keys() if before[name] != after[name]} == {
        "index.html",
        ".gpuwhy-site",
    }
    assert (tmp_path / "outside").exists()
    assert files_in(checkout) == source


@pytest.mark.slow
def test_the_wheel_on_offer_is_the_one_that_runs(site):
    [offered], [loaded] = site.rglob("gpuwhy-*.whl"), site.rglob("gpuwhy-*.whl.bin")
    assert offered.read_bytes() == gzip.decompress(loaded.read_bytes())
    assert f'href="{offered.relative_to(site).as_posix()}"' in (site / "index.html").read_text("utf-8")


@pytest.mark.slow
def test_all_that_is_bundled_has_its_licence(site):
    licences = (site / "licences.txt").read_text("utf-8").lower()
    for name in ["pyodide", "python", *(wheel.name.split("-")[0] for wheel in site.rglob("*.whl.bin"))]:
        assert f"=\n{name.lower()}" in licences
    assert "mozilla public license" in licences
