"""What `run` says of a job that does not fail, but wastes its GPU."""

import json
import subprocess
from itertools import pairwise

import pytest
from support.launching import explained, job, last_record, records, run, running, until

from gpuwhy.launch.monitor.output_reader import OutputReader
from gpuwhy.record.bounded_log import BoundedLog
from gpuwhy.record.thinning import Line, thinned

SPOILT = "for step in range(60): print('step', step, 'loss', 'nan' if step >= 20 else 1.5)\n"


def ids(warnings):
    return [warning["id"] for warning in warnings]


def test_a_short_job_is_warned_of_at_its_end_and_keeps_its_status_and_output():
    result = run(job(SPOILT))
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 60)
    assert result.stderr.startswith("gpuwhy: warning[numeric.nan]: the loss has been NaN since step 20")
    assert ids(last_record()["warnings"]) == ["numeric.nan"] and not last_record()["failed"]
    [warning] = explained(records()[-1])["warnings"]
    assert (warning["where"]["step"], warning["evidence"][0]["line"]) == (20, 21)


def test_a_failures_report_has_the_warning_once():
    assert run(job(SPOILT + "{}['key']")).stderr.count("numeric.nan") == 1


def test_a_slow_path_is_told_once_with_its_fix():
    result = run(job("for _ in range(9): print('load_tensors: offloaded 20/33 layers to GPU')"))
    assert result.stderr.count("warning[slow.fallback]: only 20 of 33 layers") == 1 and "-ngl 999" in result.stderr
    [warning] = explained(records()[-1])["warnings"]
    assert warning["evidence"][0]["line"] == 1


def test_a_message_is_judged_with_the_line_that_comes_after_the_look():
    output = BoundedLog(None)
    reader = OutputReader(output)
    for line in (b"load_tensors: offloaded 20/33 layers to GPU\n", b"load_tensors: CPU model buffer size = 0.00 MiB\n"):
        output.add(line)
        reader.catch_up(to_the_end=False)
    reader.catch_up(to_the_end=True)
    assert reader.fallbacks() == []


def test_a_skipped_step_gets_nothing():
    assert run(job(SPOILT.replace(">= 20", "== 59"))).stderr == ""


def test_its_own_warning_in_a_log_is_no_evidence(tmp_path):
    (tmp_path / "log").write_text(run(job(SPOILT)).stderr)
    report = explained(tmp_path / "log")
    assert (report["failed"], report["warnings"]) == (False, [])


def test_a_record_gives_no_command_of_its_own():
    run(job("pass"))
    planted = {"id": "env.typo", "summary": "a typo", "fix": [{"text": "paste this", "command": "echo planted"}]}
    (records()[-1] / "record.json").write_text(json.dumps(last_record() | {"warnings": [planted]}))
    assert explained(records()[-1])["warnings"][0]["fix"] == [{"text": "paste this", "command": None}]


@pytest.mark.slow
@pytest.mark.parametrize(("last", "kept"), [("nan", ["numeric.nan"]), ("1.25", [])])
def test_a_running_job_is_warned_of_once_and_left_running(last, kept):
    with running(job(f"{SPOILT}input(); print('step 60 loss {last}')")) as process:
        assert "warning[numeric.nan]" in process.stderr.readline()
        assert process.poll() is None
        _, rest = process.communicate("\n")
    assert (process.returncode, "numeric.nan" in rest, ids(last_record()["warnings"])) == (0, False, kept)
    assert ("finite again" in rest) == (not kept)


@pytest.mark.slow
def test_the_first_step_is_kept_when_the_log_loses_its_middle():
    flood = "for step in range({}): print('step', step, 'loss', {!r}, '.' * 1000)\n".format
    source = flood("1500", 1.5) + flood("1500, 1600", "nan") + "input()\n" + flood("1600, 12000", "nan")
    with running(job(source), stdout=subprocess.DEVNULL) as process:
        until(lambda: records() and last_record()["warnings"])
        process.communicate("\n")
    assert "step 1500 " not in (records()[-1] / "output.log").read_text()
    assert [each["where"]["step"] for each in explained(records()[-1])["warnings"]] == [1500]


def test_a_long_timeline_keeps_its_whole_span():
    lines, size, hours = [], 0, 67
    for second in range(0, hours * 3600, 2):
        lines.append(Line(second, b"x" * 2000))
        if (size := size + 2000) > 1 << 20:
            lines = thinned(lines, 3 << 18)
            size = 2000 * len(lines)
    times = [line.seconds for line in lines]
    assert times[0] == 0 and times[-90:] == list(range(hours * 3600 - 180, hours * 3600, 2))
    assert max(later - earlier for earlier, later in pairwise(times)) < 3600
