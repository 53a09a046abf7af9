"""What `--follow` makes of a log's text, on a clock of the test's own."""

import random
from datetime import datetime

import pytest
from support.cases import RECORDED
from support.server_logs import ILLEGAL, ORDINARY, SERVERS, access, dead_engine, log_of, oom, traceback

import gpuwhy
from gpuwhy.running import fault_desk
from gpuwhy.running.folds import Fold
from gpuwhy.running.log_watch import SETTLE_SECONDS, LogWatch

DEATH = "/app/train.py:<module>"
STEPS = "".join(f"step {step} loss 2.{step}\n" for step in range(30))


class Live:
    def __init__(self) -> None:
        self.watch, self.now = LogWatch("job.log"), 0.0

    def write(self, *texts: str, pause: float = 1) -> list[tuple[str, int]]:
        """Returns each fault's cause, or its warning, with its count."""
        for text in texts:
            self.watch.add(text.encode(), self.now)
            self.now += pause
            self.watch.judge(self.now)
        return [(name_of(fold), fold.times) for fold in self.watch.desk.folds]


def name_of(fold: Fold) -> str:
    report = fold.report
    return report.findings[0].cause if report.findings else "unexplained" if report.failed else report.warnings[0].id


def in_pieces(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize(("count", "piece"), [(12, 333), (300, 20_000), (1500, 1 << 20)])
@pytest.mark.parametrize("name", SERVERS)
def test_a_servers_failures_are_one_report_and_a_count(name: str, count: int, piece: int) -> None:
    if piece == 20_000 and name not in ("uvicorn", "handler logs a line", "json lines"):
        count = 40
    text, _ = log_of(SERVERS[name], [oom(100 + n) for n in range(count)], 3)
    assert Live().write(*in_pieces(text, piece), "", "", "", pause=0.25) == [("memory.exhausted", count)]


@pytest.mark.parametrize("case", sorted(path.parent.name for path in RECORDED.glob("*/output.log")))
def test_it_names_what_explain_names(case: str) -> None:
    text = (RECORDED / case / "output.log").read_text()
    live = Live()
    live.write(text)
    live.watch.flush(has_ended=True)
    failures = [name_of(fold) for fold in live.watch.desk.folds if fold.report.failed]
    assert failures == [finding.cause for finding in gpuwhy.explain(text=text).findings[:1]]


def test_a_traceback_may_come_a_few_bytes_at_a_time() -> None:
    live = Live()
    assert live.write(*in_pieces(STEPS + traceback(oom(), DEATH), 23)) == [("memory.exhausted", 1)]
    assert live.watch.desk.folds[0].report.findings[0].where.file == "/app/model.py"


def test_a_stream_that_never_pauses_does_not_hold_a_fault_back() -> None:
    live, lines = Live(), (access(500) + traceback(oom(), "uvicorn/server.py:run_asgi")).splitlines(keepends=True)
    live.write(*(line + access(200, "/health") for line in lines), pause=0.1)
    assert live.write(*[access(200)] * int(SETTLE_SECONDS / 0.1 + 1), pause=0.1) == [("memory.exhausted", 1)]


def test_half_a_line_waits_until_its_words_are_sure() -> None:
    live, text = Live(), traceback(ILLEGAL, DEATH)
    assert live.write(text[:-30], "", "") == []
    assert live.write(text[-30:-1]) == [("code.illegal_access", 1)]
    assert live.write("\n", "") == [("code.illegal_access", 1)]


def test_the_command_at_the_start_is_in_the_cure_much_later() -> None:
    live = Live()
    live.write("$ python train.py --batch-size 64\n", *[STEPS * 2000] * 5, traceback(oom(), DEATH))
    (fold,) = live.watch.desk.folds
    assert any("--batch-size 32" in (step.command or "") for step in fold.report.findings[0].fix)
    assert fold.report.error.line == 1 + 30 * 2000 * 5 + 18


def test_a_job_that_recovers_gets_a_warning_and_its_later_death_a_report() -> None:
    live, skipped = Live(), f"WARNING: skipping a batch: {oom()}\n"
    assert live.write(STEPS, skipped, STEPS, traceback(oom()) + STEPS) == [("harmless.recovered", 2)]
    assert live.write(traceback(oom(), DEATH))[1:] == [("memory.exhausted", 1)]


@pytest.mark.parametrize(
    "text",
    [
        SERVERS["uvicorn"].failed(datetime(2026, 3, 2), ORDINARY),
        "ERROR: could not send the metrics\n",
        "Traceback (most recent call last):\n",
        "^CKeyboardInterrupt\n",
    ],
)
def test_what_is_no_failure_is_silent_though_nothing_follows_it(text: str) -> None:
    assert Live().write(STEPS, text, "", "") == []


def test_what_follows_from_a_death_is_not_news() -> None:
    assertion = "Indexing.cu:1284: indexSelectLargeIndex: block: [4,0,0], thread: [{},0,0] Assertion `srcIndex < srcSelectDimSize` failed.\n"  # noqa: E501
    error = traceback("RuntimeError: CUDA error: device-side assert triggered", DEATH)
    launcher = "E0302 10:00:00.100000 40 api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 41) of binary: python\n"
    assertions = "".join(map(assertion.format, range(5000)))
    assert Live().write(STEPS, assertions + error, launcher, "") == [("code.index", 1)]


def test_requests_to_a_dead_engine_count_for_what_killed_it() -> None:
    assert Live().write(*in_pieces(dead_engine(9), 4000)) == [("memory.exhausted", 9)]


def test_each_new_fault_is_told_with_no_line_between() -> None:
    errors = [oom(), ORDINARY, oom(77), ILLEGAL, "OSError: [Errno 28] No space left on device"]
    told = Live().write("".join(traceback(error, DEATH) for error in errors))
    assert told == [("memory.exhausted", 2), ("not_gpu", 1), ("code.illegal_access", 1), ("host.disk", 1)]


def test_endless_kinds_of_fault_are_kept_within_a_bound_and_hide_no_gpu_fault() -> None:
    chance, live = random.Random(0), Live()
    words = ("".join(chance.choices("ghijklmnop", k=9)) for _ in range(300))
    told = live.write(*(traceback(f"ValueError: no {word}", DEATH, 0) for word in words), traceback(oom(), DEATH))
    assert len(told) <= fault_desk.MOST_KINDS + 2
    assert (sum(times for _, times in told), told[-1]) == (301, ("memory.exhausted", 1))


def test_a_count_is_told_ever_less_often() -> None:
    fold = Fold("job.log", gpuwhy.explain(text=oom()), "line 1", told_at=0)
    told = []
    for second in range(200):
        fold.times += 1
        if fold.is_due(second):
            fold.told(second)
            told.append(second)
    assert told == [10, 30, 70, 150]


@pytest.mark.parametrize(
    ("after", "failures"), [("", 1), (STEPS + "Training finished\n", 0)], ids=["its last word", "outlived"]
)
@pytest.mark.parametrize(
    "error",
    [
        "ERROR: could not load the data set\n",
        "failed to allocate 3.75G (4026531840 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory\n",
    ],
)
def test_a_doubtful_error_is_a_failure_if_the_pipe_then_closes(error: str, after: str, failures: int) -> None:
    live = Live()
    live.write("loading\n" + error, after, "")
    assert not any(fold.report.failed for fold in live.watch.desk.folds)
    live.watch.flush(has_ended=True)
    assert sum(fold.report.failed for fold in live.watch.desk.folds) == failures
