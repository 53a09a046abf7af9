import gzip
import re
import shlex

import pytest
from support.cases import MESSAGES, RECORDED, RECORDED_LABELS, verdict

import gpuwhy
from gpuwhy.causes.registry import CAUSES
from gpuwhy.engine.verdict import diagnose
from gpuwhy.knowledge.priors import priors
from gpuwhy.logs.inputs import read_text
from gpuwhy.model.facts import Assessment
from gpuwhy.model.findings import Evidence
from gpuwhy.model.symptoms import Symptom


def letters(text):
    return re.sub(r"\W", "", text)


def keeps_the_contract(report, lines_of):
    assert len(report.findings) <= 5
    for finding in report.findings:
        assert finding.fix[0].text and finding.evidence
        assert (finding.next_test is None) == (finding.confidence == "certain")
        for evidence in finding.evidence:
            if evidence.line is not None:
                assert letters(evidence.text)[:30] in letters(lines_of(evidence.source)[evidence.line - 1])


@pytest.mark.parametrize("case", MESSAGES, ids=lambda case: case.title)
def test_a_message(case):
    report = gpuwhy.explain(text=case.text)

    assert verdict(report) == case.cause
    keeps_the_contract(report, lambda _: case.text.split("\n"))
    assert report.outcome == case.expects.get("outcome", report.outcome)
    assert (report.error is not None) == report.failed
    if "warning" in case.expects:
        assert case.expects["warning"] in [warning.id for warning in report.warnings]
    if "ruled_out" in case.expects:
        assert case.expects["ruled_out"] in [each.cause for each in report.ruled_out]
    if case.cause == "unexplained":
        assert report.error.text[-30:] in report.unchecked[0].what
    for first in report.findings[:1]:
        assert first.confidence == case.confidence
        assert case.expects.get("fix", "") in " ".join(f"{step.text} {step.command}" for step in first.fix)
        for key in case.expects.keys() & {"rank", "gpu", "kernel", "line"}:
            assert str(getattr(first.where, key)) == case.expects[key]
    if "foreign" in case.expects:
        advice = [step for finding in report.findings for step in (*finding.fix, finding.next_test) if step]
        assert not re.search("(?i)nvidia|cuda", str(advice))


@pytest.mark.parametrize("name", RECORDED_LABELS)
def test_a_recorded_job(name):
    label, report = RECORDED_LABELS[name], gpuwhy.explain(RECORDED / name)

    def lines_of(path):
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
            return file.read().decode(errors="replace").split("\n")

    assert verdict(report) == (label["cause"] or "healthy")
    keeps_the_contract(report, lines_of)
    for first in report.findings[:1]:
        assert first.confidence != "possible"
        assert all(getattr(first.where, key) == label[key] for key in label.keys() - {"cause"})


def test_a_status_alone_is_only_possible():
    for name in ("stray_conv", "crowd_conv"):
        status = re.search("RuntimeError: cuDNN.*", (RECORDED / name / "output.log").read_text())[0]
        assert {finding.confidence for finding in gpuwhy.explain(text=status).findings} == {"possible"}


def test_a_core_dump_alone_names_the_kernel():
    (dump,) = (RECORDED / "dump_stray_read").glob("core.*")
    first = gpuwhy.explain(dump).findings[0]
    assert (first.cause, first.confidence, first.where.kernel) == ("code.illegal_access", "certain", "gather_rows")


def test_every_cause_comes_first_in_some_fixture():
    reached = {case.cause for case in MESSAGES} | {label["cause"] for label in RECORDED_LABELS.values()}
    assert set(CAUSES) - reached <= {"code.stuck"}  # which only a stack sample shows: see tests/cluster


def test_every_candidate_is_a_cause_and_every_telling_symptom_has_one():
    silent = {symptom for symptom in Symptom.__args__ if not priors(symptom)}
    assert silent == {"unknown_gpu_error", "child_failed", "interrupted", "crash"}
    assert {cause for symptom in Symptom.__args__ for cause in priors(symptom)} <= set(CAUSES)


def test_the_users_own_frame_is_named():
    where = gpuwhy.explain(RECORDED / "taken560_linear").findings[0].where
    assert (where.file, where.gpu) == ("/home/user/project/train.py", 0)


def test_a_failed_convolution_is_replayed_from_its_numbers():
    shapes = "".join(
        f"TensorDescriptor 0x1\n    dimA = {dims}, \n" for dims in ("2, 8, 9, 9", "2, 4, 9, 9", "4, 8, 3, 3")
    )
    log = (
        "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\nConvolutionParams\n    data_type = CUDNN_DATA_HALF\n"
        f"    padding = [2, 2, 0]\n    stride = [1, 1, 0]\n    dilation = [2, 2, 0]\n    groups = 1\n{shapes}"
    )
    code = shlex.split(gpuwhy.explain(text=log).findings[0].next_test.command)[2]

    compile(code, "replay", "exec")
    assert "t.conv2d(r([2, 8, 9, 9], g), r([4, 8, 3, 3], g), None, [1, 1], [2, 2], [2, 2], 1)" in code


def test_a_windows_job_gets_a_windows_command():
    log = 'python train.py\n  File "C:\\work\\train.py", line 3, in <module>\nRuntimeError: CUDA error: device-side assert triggered'  # noqa: E501
    assert gpuwhy.explain(text=log).findings[0].next_test.command == 'set "CUDA_LAUNCH_BLOCKING=1" && python train.py'


@pytest.mark.parametrize("label", ["", "3: "])
def test_our_own_report_in_a_log_is_no_evidence(label):
    own = str(gpuwhy.explain(RECORDED / "taken560_linear"))
    log = "step 1 loss 0.5\n" + "".join(f"{label}{line}\n" for line in own.splitlines())
    assert not gpuwhy.explain(text=log).failed
    assert verdict(gpuwhy.explain(text=log + "KeyError: 'x'\n")) == "not_gpu"


@pytest.mark.parametrize(
    ("error", "causes"),
    [
        ("cuDNN error: CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED", ["stack.lib_mismatch"]),
        ("CUDA error: uncorrectable ECC error encountered", ["stack.lib_mismatch", "hardware.fault"]),
    ],
)
def test_an_error_that_a_measured_fault_explains_gets_no_second_cause(error, causes):
    shadow = Assessment("stack.lib_mismatch", "shown", "an old cuDNN", (Evidence("x", None, "x"),), separate=True)
    report = diagnose([shadow, *read_text(f"RuntimeError: {error}", "another framework's probe")])
    assert [finding.cause for finding in report.findings] == causes


@pytest.mark.parametrize(
    ("figure", "held"), [("", "about 8.0 GiB"), ("this process has 7.90 GiB memory in use. ", "7.9 GiB")]
)
def test_memory_that_the_message_does_not_give_is_called_an_estimate(figure, held):
    error = (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total capacity of 8.00 "
        f"GiB of which 0 bytes is free. {figure and 'Including non-PyTorch memory, '}{figure}Of the allocated memory "
        "7.10 GiB is allocated by PyTorch, and 100.00 MiB is reserved by PyTorch but unallocated."
    )
    assert f"the job itself held {held} of" in gpuwhy.explain(text=error).findings[0].summary
