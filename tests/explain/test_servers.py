"""A server whose requests fail on the GPU has failed, though it lives."""

import io
import random
import re
from pathlib import Path

import pytest
from support.server_logs import ILLEGAL, ORDINARY, SERVERS, Server, access, dead_engine, log_of, oom, traceback

import gpuwhy
from gpuwhy.engine.verdict import diagnose
from gpuwhy.logs import request_tally, skim
from gpuwhy.logs.haste import Haste
from gpuwhy.logs.reader import read_log

UVICORN, HANDLER = SERVERS["uvicorn"], SERVERS["handler logs a traceback"]


def explain(server: Server, errors: list[str], most_between: int = 4) -> gpuwhy.Report:
    return gpuwhy.explain(text=log_of(server, errors, most_between)[0])


@pytest.mark.parametrize(("count", "most_between"), [(4, 3), (37, 0), (37, 600), (700, 12)])
@pytest.mark.parametrize("name", SERVERS)
def test_it_gives_the_cause_the_count_and_the_first_and_last_times(name: str, count: int, most_between: int) -> None:
    server = SERVERS[name]
    errors = [error for n in range(count) for error in ([oom(512 + n), ORDINARY] if n % 3 == 1 else [oom(512 + n)])]
    text, times = log_of(server, errors, most_between)
    times = [time for time, error in zip(times, errors, strict=True) if error != ORDINARY]
    report = gpuwhy.explain(text=text)
    assert report.failed
    finding = report.findings[0]
    assert finding.cause == "memory.exhausted"
    span = f"{times[0]:{server.clock}} to {times[-1]:{server.clock}}" if server.clock else "line"
    assert finding.summary.startswith(f"requests failed with this error {count} times, from {span}")
    assert not [warning for warning in report.warnings if warning.id == "harmless.recovered"]
    lines, last = text.split("\n"), max(each.line or 0 for each in finding.evidence)
    assert "out of memory" in lines[last - 1]
    assert not [line for line in lines[last + 25 :] if "out of memory" in line]


@pytest.mark.parametrize("name", SERVERS)
def test_the_count_holds_in_any_mix_and_across_reads(monkeypatch: pytest.MonkeyPatch, name: str) -> None:
    monkeypatch.setattr(skim, "CHUNK", 100_003)
    chance = random.Random(name)
    errors = [oom(chance.randint(1, 9000)) if chance.random() < 0.7 else ORDINARY for _ in range(600)]
    summary = explain(SERVERS[name], errors, most_between=1).findings[0].summary
    assert f"error {len(errors) - errors.count(ORDINARY)} times" in summary


@pytest.mark.parametrize("count", [5, 300])
@pytest.mark.parametrize("name", [name for name in SERVERS if name != "ollama"])
def test_ordinary_errors_are_no_failure(name: str, count: int) -> None:
    assert not explain(SERVERS[name], [ORDINARY] * count).failed


@pytest.mark.parametrize(
    "error", ["ConnectionResetError: [Errno 104] Connection reset by peer", "TimeoutError: timed out"]
)
def test_a_lost_client_is_no_failure(error: str) -> None:
    assert not explain(UVICORN, [error] * 9).failed


RETRIES = [
    lambda _, error: f"ERROR app: request failed, retrying: {error}\n{access(200)}",
    lambda _, error: f"WARNING: {error} Retrying with a smaller batch\n{access(200)}",
    lambda _, error: f"ERROR app: first attempt\n{traceback(error)}{access(200)}",
    lambda time, error: traceback(error) + access(200) + UVICORN.failed(time, ORDINARY),
    lambda time, error: HANDLER.failed(time, ORDINARY) + traceback(error) + access(200),
    lambda _, error: traceback(error) + access(503, "/health") + access(200),
    lambda _, error: f'{traceback(error)}DEBUG https://tracker.example:443 "POST /graphql HTTP/1.1" 500 None\n',
]


@pytest.mark.parametrize("count", [5, 400])
@pytest.mark.parametrize("retry", RETRIES)
def test_an_error_that_failed_no_request_is_harmless(retry, count: int) -> None:
    report = explain(UVICORN._replace(failed=retry), [oom()] * count)
    assert not report.failed
    assert [warning.summary for warning in report.warnings] == ["the job ran out of GPU memory earlier, and went on"]


def test_only_the_errors_that_failed_a_request_are_counted() -> None:
    def now_and_then(time, error):
        return traceback(error) + access(500 if "999.00" in error else 200) + access(200) * 3

    errors = [oom(999 if n % 50 == 49 else 512) for n in range(1000)]
    assert " 20 times" in explain(UVICORN._replace(failed=now_and_then), errors).findings[0].summary


def test_two_failed_requests_among_many_are_a_warning() -> None:
    report = explain(HANDLER, [oom()] * 2)
    assert not report.failed
    assert report.warnings[0].summary == "2 requests ran out of GPU memory, and the server went on"


def test_separate_errors_are_separate_findings() -> None:
    findings = explain(HANDLER, [oom()] * 37 + [ILLEGAL] * 60).findings
    counts = {each.cause: re.findall(r"(\d+) times", each.summary) for each in findings[:2]}
    assert counts == {"memory.exhausted": ["37"], "code.illegal_access": ["60"]}


def test_the_echoes_of_a_sticky_error_count_as_that_error() -> None:
    echo = "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"
    findings = explain(HANDLER, [ILLEGAL] + [echo] * 9).findings
    assert (findings[0].cause, re.findall(r"(\d+) times", str(findings))) == ("code.illegal_access", ["10"])


@pytest.mark.parametrize("limit", ["MOST_BURSTS", "MOST_KINDS"])
def test_past_a_limit_the_count_is_a_lower_bound(monkeypatch: pytest.MonkeyPatch, limit: str) -> None:
    monkeypatch.setattr(request_tally, limit, 20)
    errors = [f"{oom()} User {'x' * (n % 50)}" for n in range(2000)]
    stated = re.search(r"at least ([\d,]+) times", explain(HANDLER, errors).findings[0].summary)
    assert stated
    assert 20 <= int(stated[1].replace(",", "")) < 2000


def test_the_count_holds_in_a_log_that_is_read_in_a_hurry() -> None:
    log = io.BytesIO(log_of(HANDLER, [oom()] * 900, 9)[0].encode())
    assert "error 900 times" in diagnose(read_log("a.log", log.read, haste=Haste())).findings[0].summary


@pytest.mark.parametrize("count", [9, 400])
def test_requests_to_a_dead_engine_count_for_what_killed_it(count: int) -> None:
    finding = gpuwhy.explain(text=dead_engine(count)).findings[0]
    assert (finding.cause, f"error {count} times" in finding.summary) == ("memory.exhausted", True)


def test_replicas_are_summed(tmp_path: Path) -> None:
    for name, count in (("a.log", 5), ("b.log", 9)):
        (tmp_path / name).write_text(log_of(HANDLER, [oom()] * count, 4)[0])
    assert "14 times in 2 logs" in gpuwhy.explain(tmp_path).findings[0].summary


@pytest.mark.parametrize("ending", ["^CKeyboardInterrupt\n", "Process finished with exit code 0\n", "Terminated\n"])
def test_how_it_was_stopped_changes_nothing(ending: str) -> None:
    assert " 9 times" in explain(HANDLER._replace(closing=ending), [oom()] * 9).findings[0].summary


@pytest.mark.parametrize("count", [4, 300])
def test_lines_may_end_in_a_carriage_return_alone(count: int) -> None:
    text, _ = log_of(UVICORN, [oom(512 + n) for n in range(count)], 3)
    report = gpuwhy.explain(text=text.replace("\n", "\r"))
    assert report.failed and report.to_dict() == gpuwhy.explain(text=text).to_dict()


def test_a_long_progress_bar_at_the_start_is_still_one_line() -> None:
    bar = "".join(f"loading {part} of 900\r" for part in range(900))
    assert gpuwhy.explain(text=f"{bar}\n{oom(512)}\n").error.line == 2
