"""The job in tests/cluster/jobs/ranks.py, and what a report should say of each fault in it."""

import random
from pathlib import Path

import gpuwhy

JOB = Path(__file__).parents[1] / "cluster" / "jobs" / "ranks.py"
WORLD_SIZE = 4
CAUSES = {
    "exception": "not_gpu", "sigkill": "host.killed", "sleep": "dist.desync", "skip": "dist.desync",
    "other": "dist.desync", "oom": "memory.exhausted", "index": "code.index",
}  # fmt: skip


def any_rank():
    rank = random.randrange(WORLD_SIZE)
    print(f"the fault is planted on rank {rank}")
    return rank


def line_of(fault):
    lines = JOB.read_text().splitlines()
    return next((number for number, text in enumerate(lines, 1) if text.endswith(f"# planted: {fault}")), None)


def first_finding(*paths):
    report = gpuwhy.explain(*paths)
    assert report.failed and report.findings, report
    return report.findings[0]


def assert_names(path, fault, rank, host=None, with_line=True):
    finding = first_finding(path)
    assert (finding.cause, finding.where.rank) == (CAUSES[fault], rank), finding
    assert finding.confidence != "possible"
    if host:
        assert finding.where.host == host
    if with_line:
        assert finding.where.line == line_of(fault)
    return finding
