import gzip
import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from support.cases import RECORDED, verdict

import gpuwhy
from gpuwhy.logs import opening

LOG = (RECORDED / "big_batch" / "output.log").read_text()
ERROR_LINE = len(LOG.splitlines())


def command(*words, **options):
    options = {"stdin": subprocess.DEVNULL} if "input" not in options else options
    return subprocess.run([sys.executable, "-m", "gpuwhy", "explain", *map(str, words)], capture_output=True, **options)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a path with spaces.log", LOG.encode()),
        ("bom.log", LOG.encode("utf-8-sig")),
        ("powershell.log", LOG.replace("\n", "\r\n").encode("utf-16")),
        ("big-endian.log", b"\xfe\xff" + LOG.encode("utf-16-be")),
        ("latin.log", ("café " + LOG).encode("cp1252")),
        ("stray.log", b"\xff\xc0\x00" + LOG.encode()),
        ("rotated.log", b"\0" * 9000 + LOG.encode()),
        ("packed.log.gz", gzip.compress(LOG.encode())),
        ("packed-without-suffix", gzip.compress(LOG.encode("utf-16"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_however_it_was_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    first = gpuwhy.explain(tmp_path / name).findings[0]
    assert (first.cause, first.evidence[0][:2]) == ("memory.exhausted", (str(tmp_path / name), ERROR_LINE))


def test_a_notebook_cites_the_line_that_grep_finds(tmp_path):
    error = {
        "output_type": "error",
        "ename": "X",
        "evalue": "",
        "traceback": [f"\x1b[31m{line}" for line in LOG.splitlines()],
    }
    cells = [{"source": ["raise RuntimeError('No CUDA GPUs are available')"], "outputs": [error]}]
    path = tmp_path / "run.ipynb"
    path.write_text(json.dumps({"cells": cells}, indent=1))

    first = gpuwhy.explain(path).findings[0]

    assert first.cause == "memory.exhausted"
    assert "Tried to allocate" in path.read_text().splitlines()[first.evidence[0].line - 1]


def test_standard_input_the_api_and_json_agree():
    piped, dashed = (command("--format", "json", *dash, input=LOG.encode()).stdout for dash in ([], ["-"]))
    assert json.loads(piped) == json.loads(dashed)
    assert json.loads(piped.replace(b"<stdin>", b"<text>")) == gpuwhy.explain(text=LOG).to_dict()


def test_several_inputs_are_one_job_unless_each_is_asked_for():
    table, output = (RECORDED / "taken560_linear" / name for name in ("nvidia-smi.txt", "output.log"))
    assert verdict(gpuwhy.explain(table, output)) == "memory.taken"

    reports = [json.loads(line) for line in command("--each", "--format", "json", table, output).stdout.splitlines()]
    assert [(report["input"], report["failed"]) for report in reports] == [(str(table), False), (str(output), True)]


def test_one_bad_path_does_not_cost_the_rest_of_a_sweep(tmp_path):
    done = command("--each", "--format", "json", tmp_path / "gone.log", RECORDED / "big_batch")
    assert (done.returncode, len(done.stdout.splitlines()), len(done.stderr.splitlines())) == (2, 1, 1)


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("missing.log", None, "no such file"),
        ("empty.log", b" \n", "empty"),
        ("weights.pt", random.Random(0).randbytes(9000), "binary"),
        ("zeros", b"\0" * 9000, "binary"),
        ("cut.ipynb", b'{"cells": [{"outputs": [', "not a whole Jupyter notebook"),
        ("deep.ipynb", b'{"cells": ' + b"[" * 200_000, "not a whole Jupyter notebook"),
        ("odd.ipynb", b'{"cells": [{"outputs": [7]}]}', "not a whole Jupyter notebook"),
        ("report.json", b'{\n  "schema": 1,\n  "failed": true}', "earlier report"),
        ("bad.gz", b"\x1f\x8bnonsense", "cut short or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, name, data, why):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    done = command(tmp_path / name)
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (2, b"")
    assert name in line and why in line


def test_a_device_and_an_empty_folder_are_refused(tmp_path):
    for path in ("/dev/zero", tmp_path):
        with pytest.raises(gpuwhy.InputError):
            gpuwhy.explain(path)


def test_a_folder_lists_what_it_skips(tmp_path):
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "deep" / "er" / "job.log").write_text(LOG)
    (tmp_path / "model.py").write_text("RuntimeError: No CUDA GPUs are available")
    with open(tmp_path / "checkpoint.bin", "wb") as checkpoint:
        checkpoint.write(b"PK\x03\x04" + bytes(range(256)) * 16)
        checkpoint.truncate(1 << 40)  # sparse: reading it through would outlast the test
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "device").symlink_to("/dev/zero")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to("self")
    command(tmp_path, "-o", tmp_path / "report.md")

    report = gpuwhy.explain(tmp_path)

    assert [finding.cause for finding in report.findings] == ["memory.exhausted"]
    skipped = {os.path.basename(each.what) for each in report.unchecked}
    assert skipped == {"model.py", "checkpoint.bin", "pipe", "device", "self", "report.md"}


def test_a_cut_gzip_gives_what_it_holds_and_says_so(tmp_path):
    filler = random.Random(0).randbytes(40_000).hex("\n", 40)
    (tmp_path / "job.gz").write_bytes(gzip.compress((LOG + filler).encode())[:20_000])
    report = gpuwhy.explain(tmp_path / "job.gz")
    assert verdict(report) == "memory.exhausted"
    assert "cut short" in report.unchecked[0].why


def test_a_gzip_bomb_is_read_only_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "INFLATED_FLOOR", 4 << 20)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"a" * (1 << 24)) * 200 + gzip.compress(LOG.encode()))
    report = gpuwhy.explain(tmp_path / "bomb.gz")
    assert not report.failed
    assert "inflates past" in report.unchecked[0].why


@pytest.mark.parametrize("kept", [64, 5000, 1_200_000])
def test_a_cut_core_dump_is_still_a_fault(tmp_path, kept):
    (dump,) = (RECORDED / "dump_stray_read").glob("core.*")
    (tmp_path / "core.1").write_bytes(dump.read_bytes()[:kept])
    report = gpuwhy.explain(tmp_path)
    assert report.failed and report.findings[0].confidence == "possible"
    assert any("cut short" in each.why for each in report.unchecked)


def test_a_folder_large_enough_to_be_read_on_several_cores(tmp_path):
    for rank in range(250):
        (tmp_path / f"rank{rank}.log").write_text("RuntimeError: [pair.cc:547] Connection closed by peer\n")
    shutil.copy(RECORDED / "big_batch" / "output.log", tmp_path / "rank137.log")
    first = json.loads(command("--format", "json", tmp_path).stdout)["findings"][0]
    assert (first["cause"], first["where"]["rank"]) == ("memory.exhausted", 137)


def test_explaining_imports_no_framework_and_nothing_heavy():
    code = f"import gpuwhy, sys; gpuwhy.explain({str(RECORDED / 'big_batch')!r}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"torch", "pynvml", "psutil", "jinja2", "elftools", "tqdm"}


def test_a_records_own_file_stands_for_the_record():
    record = RECORDED.parent / "records" / "jax_sibling"
    assert gpuwhy.explain(record / "record.json") == gpuwhy.explain(record)


def test_unrelated_failures_in_one_folder_are_pointed_out():
    one, other = (RECORDED / name / "output.log" for name in ("big_batch", "ordinal_to"))
    (note,) = gpuwhy.explain(one, other).background.notes
    assert str(other) in note and "--each" in note
    assert not gpuwhy.explain(one, one.with_name("cuda.log")).background.notes
