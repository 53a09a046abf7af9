"""`gpuwhy run` inside a script that is itself under `gpuwhy run`."""

import re
import shlex
import sys

import pytest
from support.launching import command, explained, records, run


def python(source):
    return shlex.join([sys.executable, "-c", source])


ORDINAL, KEY = python("raise RuntimeError('CUDA error: invalid device ordinal')"), python("{}['lr']")
RUN = shlex.join(command([]))
INNER = f"{RUN} {ORDINAL}"
CHECKING = python("import subprocess; subprocess.run(['sh', '-c', 'eval $INNER'], check=True)")


def outer(script, tmp_path, **settings):
    result = run(["bash", "-c", script], cwd=tmp_path, stdout=-1, stderr=-2, capture_output=False, **settings)
    return result.returncode, re.findall(r"error\[(\S+)\]|error: the job failed", result.stdout), result.stdout


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        (INNER, 1, "device.ordinal"),
        (f"{INNER}; echo done", 0, "device.ordinal"),
        (f"{INNER} 2>&1 | sed 's/^/12: /'", 0, "device.ordinal"),
        (f"FORCE_COLOR=1 {INNER}", 1, "device.ordinal"),
        (f"INNER={shlex.quote(INNER)} {CHECKING}", 1, "device.ordinal"),
        (f"{RUN} {INNER}", 1, "device.ordinal"),
        (f"{RUN} {python('import os; os.kill(os.getpid(), 11)')}; exit $?", 139, "code.crash"),
        (f"{INNER} >log 2>&1", 1, "device.ordinal"),
        (f"set -o pipefail; {INNER} 2>&1 | tail -2", 1, "device.ordinal"),
    ],
    ids=["passed on", "status 0", "labelled", "colour", "a driver", "three deep", "a signal", "to a file", "tail"],
)
def test_one_failure_is_reported_once(script, status, cause, tmp_path):
    found, reports, text = outer(script, tmp_path)
    assert (found, reports, "gpuwhy: " in text) == (status, [cause], False)
    assert explained()["findings"][0]["cause"] == cause


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{INNER}; {KEY}", "not_gpu"),
        (f"{KEY}; {INNER}", "not_gpu"),
        (f"{INNER}; {ORDINAL}", "device.ordinal"),
        (f"{INNER}; kill -9 $$", "host.killed"),
    ],
    ids=["after", "before", "the same again", "killed"],
)
def test_the_outer_job_s_own_failure_is_reported_too_and_its_record_agrees(script, cause, tmp_path):
    assert outer(script, tmp_path)[1] == ["device.ordinal", cause]
    again = explained()
    assert (again["findings"][0]["cause"], again["warnings"][0]["id"]) == (cause, "launch.inner_failed")
    assert explained(records()[0])["findings"][0]["cause"] == "device.ordinal"


def test_another_status_with_no_words_gets_one_line(tmp_path):
    status, reports, text = outer(f"{INNER}; exit 3", tmp_path)
    assert (status, reports, "exited with status 3" in text.splitlines()[-1]) == (3, ["device.ordinal"], True)


@pytest.mark.parametrize(("then", "reports"), [("true", []), (KEY, ["not_gpu"])], ids=["success", "own failure"])
def test_a_failure_that_was_reported_out_of_sight_is_a_warning(then, reports, tmp_path):
    _, found, text = outer(f"{INNER} >log 2>&1; {then}", tmp_path)
    assert (found, "[device.ordinal]" in text, "launch.inner_failed" in text) == (reports, True, True)


def test_tasks_that_left_the_report_to_the_first_are_not_reported_by_the_outer(tmp_path):
    tasks = f"for rank in 0 1 2; do SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=3 SLURM_PROCID=$rank {INNER}; done"
    assert outer(tasks, tmp_path)[:2] == (1, ["device.ordinal"])


def test_a_report_that_has_left_the_bounded_record_was_seen_all_the_same(tmp_path):
    flood = "seq 700000"
    _, reports, text = outer(f"{flood}; {RUN} sh -c 'exit 4'; {flood}", tmp_path)
    assert (reports, "inner_failed" in text) == ([""], False)


def test_an_inner_success_hides_nothing(tmp_path):
    _, reports, text = outer(f"{RUN} true; {ORDINAL}", tmp_path)
    assert (reports, "inner_failed" in text) == (["device.ordinal"], False)


def test_a_mistake_in_the_launch_is_warned_of_once(tmp_path):
    script = f'until grep -qs env.typo "$GPUWHY_RECORD/record.json"; do sleep 0.02; done; {RUN} true'
    assert outer(script, tmp_path, variables={"CUDA_VISIBLE_DEVICSE": "0"})[2].count("env.typo") == 1
