"""Properties of a shared report, whatever the input."""

import gzip
import io
import json
import random
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
from support import job_trees
from support.planted_secrets import ALPHABETS, AROUND_A_TOKEN, faults, name, shows, token

import gpuwhy
from gpuwhy.knowledge import catalogue
from gpuwhy.knowledge.toml_rows import blocks_in, parsed
from gpuwhy.launch import termination_log
from gpuwhy.logs import kept_text
from gpuwhy.model.units import parse_version, show_driver
from gpuwhy.report import html, markdown, text
from gpuwhy.report.redaction import whole_input
from gpuwhy.report.redaction.redactor import Redactor

FIXTURES = Path(__file__).parent.parent / "fixtures"
TOLD = "cd /scratch/gpfs/wrenna\nRunning on node: tapir7\nDB_PASSWORD=hunter22\n"
FAILURE = "RuntimeError: CUDA error: an illegal memory access was encountered for wrenna on tapir7 with hunter22\n"
STEPS = "".join(f"step {step} loss 0.5\n" for step in range(60_000))


def shared(report):
    return markdown.render(report) + unescape(html.render(report)) + termination_log.message(report).decode()


def assert_hides_the_three(page):
    assert "for user-1 on host-1 with token-1" in page
    assert not [name for name in ("wrenna", "tapir7", "hunter22") if name in page]


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("length", [24, 32, 40, 64])
def test_nearly_every_random_token_is_hidden_wherever_it_stands(alphabet, length):
    chance = random.Random(f"{alphabet} {length}")
    tokens = [token(chance, alphabet, length) for _ in range(300)]
    lines = [chance.choice(AROUND_A_TOKEN).format(each) for each in tokens]
    shown = [line for line, each in zip(lines, tokens, strict=True) if shows(Redactor([]).hide(line), each)]
    assert len(shown) <= (3 if length < 32 else 1), shown


def test_versions_survive():
    chance = random.Random(1)
    for _ in range(500):
        four = ".".join(str(chance.randint(*span)) for span in ((11, 13), (0, 15), (0, 12), (0, 250)))
        driver = f"{chance.randint(410, 600)}.{chance.randint(10, 250)}.{chance.randint(1, 20):02}"
        line = chance.choice(("{} {}", "needs {}, has {}.", "| {} | {} |", "a-{}-py3.whl ({})")).format(four, driver)
        assert Redactor([]).hide(line) == line


@pytest.mark.parametrize("driver", ["580.65.06", "535.104.05", "550.54.14", "576.02", "390.157", "540.4.0"])
def test_a_driver_is_written_as_nvidia_writes_it(driver):
    assert show_driver(parse_version(driver)) == driver
    smi = f"| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: 13.0 |\n"
    assert f"{driver}, supports CUDA 13.0" in markdown.render(gpuwhy.explain(text=smi + STEPS[:2000] + FAILURE))


def test_gpuwhys_own_advice_is_never_hidden():
    messages = [parsed(block, "text").get("cure") or "" for block in catalogue.catalogue().blocks]
    cures = [parsed(block) for block in blocks_in(str(Path(catalogue.FOLDER).with_name("cures")), "cure")]
    advice = [*messages, *(row.get(field) or "" for row in cures for field in ("text", "command"))]
    redactor = Redactor([])
    assert len(set(advice)) > 1000
    assert [each for each in advice if redactor.hide(each) != each] == []


class TestANameIsLearntFromAnywhereInTheInput:
    def test_in_a_long_file(self, tmp_path):
        (tmp_path / "a.log").write_text(STEPS + TOLD + STEPS + FAILURE)
        assert_hides_the_three(shared(gpuwhy.explain(tmp_path / "a.log")))

    def test_in_a_file_whose_lines_end_in_cr_alone(self, tmp_path):
        (tmp_path / "a.log").write_bytes((TOLD + "step 7 loss 0.5\n" + FAILURE).replace("\n", "\r").encode())
        page = shared(gpuwhy.explain(tmp_path / "a.log"))
        assert_hides_the_three(page)
        assert "step 7 loss 0.5" in page

    def test_in_the_middle_of_a_very_long_line(self):
        assert_hides_the_three(
            shared(gpuwhy.explain(text=(STEPS + TOLD + STEPS).replace("\n", " ") + "\n" * 9 + FAILURE))
        )

    def test_in_a_pasted_text(self):
        assert_hides_the_three(shared(gpuwhy.explain(text=TOLD + STEPS + FAILURE)))

    @pytest.mark.parametrize("saved", [str.encode, lambda log: gzip.compress(log.encode("utf-16"))])
    def test_in_another_file_of_the_folder(self, tmp_path, saved):
        job_trees.write(tmp_path, {"setup.log": saved(TOLD.replace("\n", "\r\n")), "train.log": FAILURE})
        assert_hides_the_three(shared(gpuwhy.explain(tmp_path)))

    @pytest.mark.parametrize("path", ["-", "/dev/stdin"])
    def test_in_a_pipe(self, path):
        command = [sys.executable, "-m", "gpuwhy", "explain", path, "--format", "markdown"]
        assert_hides_the_three(subprocess.check_output(command, input=TOLD + STEPS + FAILURE, text=True))

    def test_in_a_notebooks_code(self, tmp_path):
        cells = [{"source": TOLD.splitlines(True)}, {"outputs": [{"output_type": "stream", "text": [FAILURE]}]}]
        (tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}, indent=1))
        assert_hides_the_three(shared(gpuwhy.explain(tmp_path / "a.ipynb")))

    @pytest.mark.parametrize("chosen", ["markdown", "html"])
    def test_among_many_jobs(self, tmp_path, chosen):
        secret = token(random.Random(2))
        error = job_trees.raised(f"ValueError: for wrenna on tapir7 with hunter22 and {secret}")
        job_trees.write(tmp_path, {f"slurm-{job}.out": TOLD + STEPS[:9000] + "\n" + error for job in range(500, 504)})
        page = job_trees.printed(tmp_path, "--format", chosen)
        assert_hides_the_three(page)
        assert not shows(page, secret)

    def test_an_input_with_too_many_different_lines_says_so(self, monkeypatch):
        report = gpuwhy.explain(text=TOLD + FAILURE)
        assert "for names to hide" not in markdown.render(report)
        monkeypatch.setattr(whole_input, "MOST_CHARACTERS", 10)
        assert "for names to hide" in markdown.render(report)

    def test_of_a_long_pipe_both_ends_are_kept(self, monkeypatch):
        monkeypatch.setattr(kept_text, "KEPT_AT_EACH_END", 4)
        kept = kept_text.KeptText(io.BytesIO(b"0123456789abcdef"))
        assert b"".join(iter(lambda: kept.read(2), b"")) == b"0123456789abcdef"
        assert bytes(kept) == b"0123cdef"


def test_secrets_planted_in_real_logs_are_hidden(tmp_path):
    logs = sorted((FIXTURES / "recorded").rglob("output.*")) + sorted((FIXTURES / "made").glob("*.log"))
    found = {log: each for log in logs if (each := faults(log, tmp_path)) is not None}
    assert len(found) > 20
    assert {log: each for log, each in found.items() if each} == {}


def with_a_suffix(value, suffix):
    if isinstance(value, dict):
        return {key: with_a_suffix(item, suffix) for key, item in value.items()}
    if isinstance(value, list):
        return [with_a_suffix(item, suffix) for item in value]
    return value + suffix if isinstance(value, str) else value


@pytest.mark.parametrize("record", sorted((FIXTURES / "records").iterdir()), ids=lambda path: path.name)
def test_every_text_of_a_record_is_cleaned(record, tmp_path):
    chance = random.Random(record.name)
    secret, user = token(chance), name(chance)
    suffix = f" {secret} /home/{user}/ \x1b]0;x\x07\u202e<script>"
    folder = shutil.copytree(record, tmp_path / "record")
    for path in folder.rglob("*.json*"):
        lines = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
        values = [with_a_suffix(json.loads(line), suffix) for line in lines]
        if path.name == "record.json":
            values[0]["warnings"].append({"id": "env.odd" + suffix, "summary": "odd"})
            values[0]["variables"]["CUDA_A" + suffix] = values[0]["packages"]["torch" + suffix] = "1"
        path.write_text("\n".join(map(json.dumps, values)))
    report = gpuwhy.explain(folder)
    page = shared(report) + markdown.render_each([("a", report)]) + unescape(html.render_each([("a", report)]))
    assert "env.odd" in page
    assert not shows(page, secret)
    assert user not in page
    assert not set("\x1b\x07\u202e") & set(page + text.render(report))
    assert "<script>" not in html.render(report)
