import io
import re

import pytest
from support.reports import CHECKED, HEALTHY, PROVEN, SAMPLES, TAKEN, UNEXPLAINED, everywhere

from gpuwhy.model.findings import Background, Evidence, Report, ReportWarning, Step, Table, Unchecked
from gpuwhy.report import text
from gpuwhy.report.plain import cut_around


def with_finding(**changes):
    return TAKEN._replace(findings=(TAKEN.findings[0]._replace(**changes),))


def test_a_failure_shows_verdict_evidence_steps_and_what_was_ruled_out():
    page = text.render(TAKEN)
    in_order = [
        "error[memory.taken]: ",
        "likely: pid 48113 (python3)",
        "where: GPU 0, at train.py:41",
        "--> train.log",
        "212 | torch.OutOfMemoryError",
        "fix: wait for a free GPU",
        "next test: see who holds the card",
        "or else: memory.sibling",
        "ruled out: memory.exhausted: the job itself held only 8.0 GiB",
        "warning: CUDA_VISIBLE_DEVICSE",
        "harmless: the NUMA node message",
        "not checked: the kernel log",
    ]
    positions = [page.index(part) for part in in_order]
    assert positions == sorted(positions)
    assert len(page.splitlines()) <= 30


@pytest.mark.parametrize("width", [60, 80, 100])
@pytest.mark.parametrize("name", SAMPLES)
def test_only_a_command_may_be_wider_than_the_screen(name, width):
    wide = [line for line in text.render(SAMPLES[name], width=width).splitlines() if len(line) > width]
    assert all("python train.py" in line for line in wide)


def test_a_long_command_stays_whole_on_its_own_line():
    command = "python train.py " + " ".join(f"--option{n}  'a  b'" for n in range(60))
    page = text.render(with_finding(fix=(Step("rerun", command),)), width=60)
    assert command in [line.strip() for line in page.splitlines()]


def test_a_line_break_inside_a_quoted_argument_is_kept():
    command = "python -c 'import torch\nif True:\n\tprint(1)'"
    assert command in text.render(with_finding(fix=(Step("rerun", command),)))


def test_long_lists_still_fit_one_screen_and_say_what_is_left():
    crowded = TAKEN._replace(
        warnings=tuple(ReportWarning("gpu.busy", f"GPU {n} is busy") for n in range(500)),
        unchecked=tuple(Unchecked(f"step{n}.pt", "it is binary") for n in range(500)),
    )
    page = text.render(crowded)
    assert len(page.splitlines()) <= 35
    assert "and 496 more" in page
    assert "step0.pt, step1.pt, step2.pt and 497 more: it is binary" in page


def test_a_long_quotation_is_cut_around_the_error():
    line = "loss 0.25 " * 200 + "RuntimeError: CUDA error: an illegal memory access was encountered " + "step 9 " * 200
    page = text.render(with_finding(evidence=(Evidence("a.log", 1, line),)))
    assert "RuntimeError: CUDA error: an illegal memory access" in page


def test_a_quotation_is_cut_around_the_figures_that_the_verdict_uses():
    line = "some words " * 30 + "Process 48113 has 71.2 GiB in use. " + "other words " * 30
    assert "48113 has 71.2 GiB" in cut_around(line, 50, "pid 48113 held 71.2 GiB")
    assert "48113" not in cut_around(line, 50)


def test_a_possible_cause_is_tested_before_it_is_mended():
    page = text.render(with_finding(confidence="possible"))
    assert page.startswith("error[memory.taken]: perhaps ")
    assert page.index("next test:") < page.index("fix:")


def test_a_separate_fault_gets_a_full_account():
    second = TAKEN.findings[0]._replace(cause="host.shm", fix=(Step("give it more shared memory"),))
    page = text.render(TAKEN._replace(findings=(TAKEN.findings[0], second)))
    assert "error[host.shm]" in page
    assert "give it more shared memory" in page


def test_a_healthy_input_is_not_called_a_success():
    page = text.render(HEALTHY)
    assert page.startswith("gpuwhy: no failure shown")
    assert "not proof" in page
    assert "error" not in page


def test_an_unexplained_failure_quotes_its_error_and_gives_a_step():
    page = text.render(UNEXPLAINED)
    assert "9 | FrobnicateError" in page
    assert "gpuwhy run" in page


def test_a_job_that_was_recorded_is_not_told_to_be_recorded(tmp_path):
    (tmp_path / "record.json").write_text("{}")
    page = text.render(Report(True, background=Background(error=Evidence(str(tmp_path / "output.log"), 1, "odd"))))
    assert "gpuwhy check" in page
    assert "gpuwhy run" not in page


def test_a_headline_replaces_the_words_about_a_log():
    page = text.render(CHECKED, headline="a GPU job will work here")
    assert page.startswith("gpuwhy: a GPU job will work here")
    assert "not proof" not in page
    assert re.search(r"1 +H100 +3.0 GiB", page)


def test_experiments_are_a_table_followed_by_the_command_that_works():
    page = text.render(PROVEN)
    assert re.search(r"change +runs +outcome +what it showed\n +none \(control\) +5 ", page)
    assert re.search(r"\n  XLA_PYTHON_CLIENT_PREALLOCATE=false +4 ", page)
    assert page.index("Experiments") < page.index("this works:") < page.index(PROVEN.working_command)


def test_the_command_that_works_is_not_given_again_as_a_fix():
    finding = PROVEN.findings[0]._replace(fix=(Step("keep this change", PROVEN.working_command),))
    assert text.render(PROVEN._replace(findings=(finding,))).count(PROVEN.working_command) == 1


def test_the_command_that_works_keeps_its_warning_about_the_results():
    def page(command):
        finding = PROVEN.findings[0]._replace(fix=(Step("halve the batch; results can change", command),))
        return text.render(PROVEN._replace(findings=(finding,)))

    assert re.search(r"this works: +halve the batch; results can change", page(PROVEN.working_command))
    assert re.search(r"this works: +the job passed when run like this", page("python other.py"))


def test_a_ragged_table_loses_no_cell():
    table = Table("odd", ("a",), (("1", "2", "3"), ()))
    assert re.search("1 +2 +3", text.render(Report(False, background=Background(tables=(table,)))))


@pytest.mark.parametrize("name", SAMPLES)
def test_it_reads_the_same_without_colour(name):
    coloured = text.render(SAMPLES[name], colour=True)
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == text.render(SAMPLES[name])


@pytest.mark.parametrize(
    "code", ["\x1b]0;title\x07", "\x1b[2J", "\x9b2J", "\rfake", "\x08", "\u202e", "\udcff", "\x00"]
)
def test_no_control_code_reaches_the_terminal(code):
    report = everywhere(f"before{code}after")
    for page in text.render(report), text.render_each([(code, report)]):
        assert page.replace("\n", "").isprintable()
        assert "before" in page


def test_a_stream_that_is_not_utf8_gets_escapes():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    text.write(with_finding(summary="显存不足"), stream)
    assert rb"\u663e" in stream.buffer.getvalue()


def test_a_sweep_puts_the_commonest_cause_first_and_healthy_inputs_last():
    named = [("fine", HEALTHY), ("proven", PROVEN), ("odd", UNEXPLAINED), ("one", TAKEN), ("two", TAKEN)]
    page = text.render_each(named)
    assert page.startswith("sweep: 4 of 5 inputs failed")
    headings = re.findall(r"^(?:error\[(.+?)\]|ok):[^:]*?(\d) input", page, re.MULTILINE)
    assert headings == [("memory.taken", "2"), ("memory.preallocated", "1"), ("unexplained", "1"), ("", "1")]
