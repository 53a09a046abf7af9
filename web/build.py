"""Writes the page as a static site: python web/build.py DIR. Needs npm and pip."""

import argparse
import base64
import email
import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from email.message import Message
from pathlib import Path
from typing import Any

PYODIDE = "314.0.8"
PYODIDE_INTEGRITY = "sha512-74Wq1kXOC+CCEzAfxuRAO701nAcCMLjf8NrwvWpu8S41dVMXwXmLQ05dYB+F4e46AdnGo0oq7YHSVUpHsoarLQ=="
PYODIDE_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json")
NEEDED_TO_EXPLAIN = ("jinja2", "pyelftools")  # the other dependencies watch a machine
MOST_MEGABYTES = 100

WEB = Path(__file__).resolve().parent
PROJECT = WEB.parent
SCRIPTS = ("questions.js", "runtime.js", "report.js", "page.js")
EXAMPLES = {
    "cuBLAS error on 4 ranks": "tests/fixtures/recorded/rank_token/output.log",
    "Out of memory": "tests/fixtures/recorded/big_batch/output.log",
    "No kernel image": "tests/fixtures/recorded/wrong_arch/output.log",
    "cuDNN error, recorded by gpuwhy run": "examples/records/neighbour_fills_the_card",
    "Memory leak, recorded by gpuwhy run": "examples/records/list_fills_the_card",
}
WRITTEN = ".gpuwhy-site"  # lists the files that a rebuild may replace

Files = dict[str, bytes]


class BuildError(Exception):
    pass


def build(folder: Path) -> Files:
    earlier = written_earlier(folder)
    with tempfile.TemporaryDirectory() as scratch:
        pyodide = fetch_pyodide(Path(scratch))
        wheel = build_wheel(Path(scratch))
        site = assemble(pyodide, wheel, fetch_dependencies(wheel, Path(scratch)))
    publish(site, folder, earlier)
    return site


def run(what: str, *command: str | Path, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    if done.returncode:
        raise BuildError(f"could not {what}:\n{(done.stderr or done.stdout).strip()[-2000:]}")
    return str(done.stdout)


def fetch_pyodide(scratch: Path) -> Files:
    npm = shutil.which("npm")
    if not npm:
        raise BuildError("npm is not on PATH. Pyodide comes from its npm package: install Node.js, which has npm")
    run("fetch Pyodide", npm, "pack", "--prefer-offline", f"pyodide@{PYODIDE}", cwd=scratch)
    package = scratch / f"pyodide-{PYODIDE}.tgz"
    if (found := f"sha512-{digest('sha512', package.read_bytes())}") != PYODIDE_INTEGRITY:
        raise BuildError(f"npm gave a Pyodide {PYODIDE} whose checksum is {found}, not PYODIDE_INTEGRITY")
    with tarfile.open(package) as archive:
        members = {name: archive.extractfile(f"package/{name}") for name in PYODIDE_FILES}
        return {name: member.read() for name, member in members.items() if member}


def build_wheel(scratch: Path) -> Path:
    """From a copy, since setuptools leaves its work beside the source."""
    source = scratch / "source"
    shutil.copytree(PROJECT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, source)
    dated = {"SOURCE_DATE_EPOCH": "315532800", **os.environ}  # the same source gives the same file, which stays cached
    run("build the wheel", sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", scratch, source, env=dated)
    return next(scratch.glob("gpuwhy-*.whl"))


def fetch_dependencies(wheel: Path, scratch: Path) -> list[Path]:
    """MarkupSafe's wheel is this machine's. In the browser it falls back on its own plain Python."""
    wanted = [line for line in metadata(wheel).get_all("Requires-Dist", []) if line.startswith(NEEDED_TO_EXPLAIN)]
    folder = scratch / "dependencies"
    run("fetch the dependencies", sys.executable, "-m", "pip", "download", "--only-binary=:all:", "-d", folder, *wanted)
    return sorted(folder.glob("*.whl"))


def metadata(wheel: Path) -> Message:
    with zipfile.ZipFile(wheel) as archive:
        [name] = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        return email.message_from_bytes(archive.read(name))


def assemble(pyodide: Files, wheel: Path, dependencies: list[Path]) -> Files:
    """index.html holds its own script and style, so no cache can pair it with another build's. It comes last."""
    wheels = [wheel, *dependencies]
    contents = pyodide | {each.name: each.read_bytes() for each in [*wheels, WEB / "worker/answer.py"]}
    site, parts = Files(), []
    for name, content in contents.items():
        path = f"{folder_for(content)}/{name}.bin"  # a type that every host serves, and none tries to be clever about
        site[path] = gzip.compress(content, mtime=0)
        parts.append({"name": name, "path": path, "bytes": len(site[path])})
    wheel_path = f"{folder_for(contents[wheel.name])}/{wheel.name}"
    settings = {
        "parts": parts,
        "worker": text_of(WEB / "worker/worker.js"),
        "examples": [example(title, PROJECT / path) for title, path in EXAMPLES.items()],
        "mostMegabytes": MOST_MEGABYTES,
    }
    script = "\n".join(['"use strict";', *(text_of(WEB / "page" / name) for name in SCRIPTS)])
    index = filled(
        WEB / "page/index.html",
        style=report_style(wheels) + text_of(WEB / "page/page.css"),
        script=script,
        digest=digest("sha256", script.encode()),
        site=json.dumps(settings).replace("<", "\\u003c"),
        most_megabytes=str(MOST_MEGABYTES),
        version=metadata(wheel)["Version"],
        wheel_name=wheel.name,
        wheel_path=wheel_path,
    )
    return site | {wheel_path: contents[wheel.name], "licences.txt": licences(wheels), "index.html": index.encode()}


def folder_for(content: bytes) -> str:
    return f"runtime/{hashlib.sha256(content).hexdigest()[:12]}"


def digest(algorithm: str, content: bytes) -> str:
    return base64.b64encode(hashlib.new(algorithm, content).digest()).decode()


def text_of(path: Path) -> str:
    return path.read_text("utf-8")


def filled(template: Path, **values: str) -> str:
    return re.sub(r"\{\{(\w+)\}\}", lambda match: values[match[1]], text_of(template))


def example(title: str, path: Path) -> dict[str, Any]:
    top = path if path.is_dir() else path.parent
    files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    return {"title": title, "name": top.name, "files": {f.relative_to(top).as_posix(): text_of(f) for f in files}}


def report_style(wheels: list[Path]) -> str:
    """Asked of the wheels themselves, so the Python that builds needs nothing installed."""
    code = "import sys; sys.path[:0] = sys.argv[1:]; from gpuwhy.report import html; print(html.stylesheet())"
    return run("render the report's style", sys.executable, "-I", "-X", "utf8", "-c", code, *wheels)


def licences(wheels: list[Path]) -> bytes:
    texts = {name: text_of(WEB / f"licences/{name}.txt") for name in ("Pyodide", "Python")}
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if re.search(r"\.dist-info/.*LICENSE", name)]
            if not names:
                raise BuildError(f"{wheel.name} carries no licence")
            about = metadata(wheel)
            texts[f"{about['Name']} {about['Version']}"] = "\n".join(archive.read(name).decode() for name in names)
    sections = (f"\n{'=' * 80}\n{title}\n{'=' * 80}\n\n{text}" for title, text in texts.items())
    return "".join([filled(WEB / "licences/NOTICE.txt", pyodide=PYODIDE), *sections]).encode("utf-8-sig")


def written_earlier(folder: Path) -> set[str]:
    """The files of an earlier build. A folder that has none may hold only hidden files, such as `.git`."""
    if folder.exists() and not folder.is_dir():
        raise BuildError(f"{folder} is a file; name a folder")
    if (folder / WRITTEN).is_file():
        names = text_of(folder / WRITTEN).splitlines()
        return {name for name in names if folder.resolve() in (folder / name).resolve().parents}
    if others := sorted(each.name for each in folder.glob("[!.]*")):
        raise BuildError(f"{folder} holds other files, such as {others[0]}; name a new or empty folder")
    return set()


def publish(site: Files, folder: Path, earlier: set[str]) -> None:
    """The old files go last, so a site that is being served is whole throughout."""
    write(folder / WRITTEN, "\n".join(sorted(earlier | set(site))).encode())  # should this be interrupted
    for name, content in site.items():
        write(folder / name, content)
    for name in earlier - set(site):
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # it holds something else
            (folder / name).parent.rmdir()
    write(folder / WRITTEN, "\n".join(sorted(site)).encode())


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder, or an earlier build")
    folder = parser.parse_args().folder
    try:
        site = build(folder)
    except (BuildError, OSError) as error:
        print(f"build.py: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {len(site)} files, {sum(map(len, site.values())) / 1e6:.1f} MB. To try the site:")
    print(f'python -m http.server --bind 127.0.0.1 --directory "{folder}"')
    return 0


if __name__ == "__main__":
    sys.exit(main())
