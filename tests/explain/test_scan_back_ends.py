"""With hyperscan and without it, the same matches and the same reports."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.cases import FIXTURES, MESSAGES, RECORDED

from gpuwhy.logs import scan, skim
from gpuwhy.logs.plain_scan import PlainScan

LOGS = sorted([*RECORDED.glob("*/output.log"), *FIXTURES.glob("made/*.log")])
PROGRESS = b"step 1 | loss 0.52 | lr 3.0e-04\n" * (skim.WHOLE // 20)
EXPLAIN_EACH = """
import json, sys
import gpuwhy
print(json.dumps([gpuwhy.explain(path).to_dict() for path in sys.argv[1:]] + ["hyperscan" in sys.modules]))
"""


@pytest.fixture
def fast_scan():
    return pytest.importorskip("gpuwhy.logs.fast_scan", exc_type=ImportError).FastScan


@pytest.fixture
def without_hyperscan(tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/hyperscan.py").write_text("raise ModuleNotFoundError('hyperscan')")
    return os.environ | {"PYTHONPATH": str(tmp_path / "hidden")}


def python(*words, **options):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("literals", "first_only", "found"),
    [
        ([b"cuda error", b"CUDA Error", b"Cuda error"], False, [(11, 0), (11, 1)]),
        ([b"aa"], False, [(15, 0), (16, 0)]),
        ([b"aa", b"^C"], True, [(15, 0), (19, 1)]),
        ([b"uda err", b"s\naa", b"cuda errors aa"], False, [(9, 0), (15, 1)]),
        ([], False, []),
    ],
)
def test_what_the_plain_scan_finds(literals, first_only, found):
    assert PlainScan(literals, first_only=first_only).find(b"xCUDA Errors\naaa ^C") == found


@pytest.mark.parametrize("first_only", [False, True])
def test_the_same_matches(fast_scan, first_only):
    literals, chance = scan.passage_scanner().literals, random.Random(0)
    fast, plain = fast_scan(literals, first_only=first_only), PlainScan(literals, first_only=first_only)
    changes = [bytes, bytes.upper, bytes.lower, lambda each: each[1:], lambda each: each[:-1], lambda each: each * 2]
    glued = [b"x" + literal + b"x" for literal in literals]
    mixed = [
        chance.choice([b"", b" ", b"\n", b"\0", b"\xff", b"7", b"Ab"]).join(
            chance.choice(changes)(literal) for literal in chance.choices(literals, k=20)
        )
        for _ in range(300)
    ]
    for data in [b"", *(log.read_bytes() for log in LOGS), *(case.text.encode() for case in MESSAGES), *glued, *mixed]:
        assert plain.find(data) == fast.find(data)


def test_the_same_reports(fast_scan, without_hyperscan, tmp_path):
    long_logs = [tmp_path / f"{number}.log" for number in range(len(LOGS))]
    for log, longer in zip(LOGS, long_logs, strict=True):
        longer.write_bytes(PROGRESS + log.read_bytes())
    (tmp_path / "errors.log").write_bytes(b"RuntimeError: CUDA error: out of memory\n" * 50_000)
    inputs = [*RECORDED.glob("*/"), *FIXTURES.glob("records/*"), *long_logs, tmp_path / "errors.log"]

    *fast, was_used = json.loads(python("-c", EXPLAIN_EACH, *inputs, check=True).stdout)
    *plain, was_used_again = json.loads(python("-c", EXPLAIN_EACH, *inputs, check=True, env=without_hyperscan).stdout)

    assert (was_used, was_used_again) == (True, False)
    assert plain == fast


@pytest.mark.parametrize("command", ["jobs", "follow", "run"])
def test_the_other_commands_need_no_hyperscan(without_hyperscan, tmp_path, command):
    (tmp_path / "jobs").mkdir()
    log = tmp_path / "jobs/slurm-7.out"
    log.write_bytes(PROGRESS * 70 + (RECORDED / "wrong_arch/output.log").read_bytes() + b"exit status 1\n")
    words = {
        "jobs": ["explain", "--jobs", log.parent, "--format", "json"],
        "follow": ["explain", "--follow", "-"],
        "run": ["run", "--gpus", "0", "--", "sh", "-c", 'cat "$0"; exit 1', log],
    }[command]
    done = python("-m", "gpuwhy", *words, env=without_hyperscan, input=log.read_text())
    assert "stack.arch" in done.stdout[-20_000:] + done.stderr


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("cpython 3.10 linux x86_64", {"hyperscan", "py-spy"}),
        ("cpython 3.15 linux aarch64", {"hyperscan", "py-spy"}),
        ("cpython 3.12 darwin arm64", {"hyperscan"}),
        ("cpython 3.12 win32 AMD64", {"hyperscan"}),
        ("cpython 3.16 linux x86_64", {"py-spy"}),
        ("pypy 3.11 linux x86_64", {"py-spy"}),
        ("cpython 3.12 linux ppc64le", set()),
        ("cpython 3.12 win32 ARM64", set()),
        ("cpython 3.14 emscripten wasm32", set()),
    ],
)
def test_what_must_be_compiled_is_required_only_where_it_has_a_wheel(platform, expected):
    toml = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")
    project = toml.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    names = ("implementation_name", "python_version", "sys_platform", "platform_machine")
    environment = dict(zip(names, platform.split(), strict=True))
    required = [Requirement(line) for line in project["dependencies"]]
    chosen = {each.name for each in required if not each.marker or each.marker.evaluate(environment)}
    assert chosen & {"hyperscan", "py-spy"} == expected
