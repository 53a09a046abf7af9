"""A bare `gpuwhy explain` says which run it chose."""

import json
import subprocess
import time

import pytest
from support.launching import GPUWHY, job, records, run


def reopened(*options):
    return subprocess.run([*GPUWHY, "explain", *options], stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.fixture
def old_failure(tmp_path):
    words = job(f"import os; assert os.path.exists({str(tmp_path / 'mended')!r})")
    run(words)
    path = records()[0] / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"started": time.time() - 11 * 86400}))
    return words


def test_the_heading_has_the_time_the_age_and_the_command(old_failure):
    heading = " ".join(reopened().stdout.partition("error[")[0].split())
    assert heading.startswith(f"run: your latest failure, started {time.localtime(time.time() - 11 * 86400).tm_year}-")
    assert "(11 days ago): python" in heading
    assert " -S -u -c " in heading


def test_it_says_that_the_command_has_passed_since(old_failure, tmp_path):
    (tmp_path / "mended").touch()
    run(old_failure)
    assert "11 days ago; it has passed since" in reopened("--format", "markdown").stdout
    as_json = reopened("--format", "json")
    assert json.loads(as_json.stdout)["failed"]
    assert "it has passed since" in as_json.stderr


def test_a_record_that_was_named_needs_no_heading(old_failure):
    assert reopened(str(records()[0])).stdout.startswith("error[")
