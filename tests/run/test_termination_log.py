"""The verdict in a container's termination message. Each job has a /dev of its own."""

import shlex
import sys

import pytest
from support.launching import command
from support.private_mounts import with_own_mounts

from gpuwhy.launch.termination_log import message
from gpuwhy.model.findings import Evidence, Finding, Report, Step, Where

POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
LOG = "/dev/termination-log"
RUN = shlex.join(command([]))
TOKEN = "hf_" + "aB3" * 12


def python(source):
    return shlex.join([sys.executable, "-c", source])


ORDINAL, KEY = python("raise RuntimeError('CUDA error: invalid device ordinal')"), python("{}['lr']")


@pytest.fixture
def container(tmp_path):
    """Gives the script's status, its standard error, and the message or None."""

    def start(script, variables=POD, prepare=f"touch {LOG}"):
        own_dev = "mkdir dev; mount -t tmpfs none dev; touch dev/null; mount -B /dev/null dev/null; mount -R dev /dev"
        result = with_own_mounts(
            f"set -e; {own_dev}; {prepare}; set +e; {script}; status=$?; [ -f {LOG} ] && cp {LOG} left; exit $status",
            variables,
            cwd=tmp_path,
        )
        left = tmp_path / "left"
        return result.returncode, result.stderr, left.read_text() if left.exists() else None

    return start


def test_the_cause_and_the_fix_come_first(container):
    status, errors, left = container(f"{RUN} {ORDINAL}")
    assert (status, "error[device.ordinal]" in errors) == (1, True)
    assert [line.split()[0] for line in left.splitlines()] == ["gpuwhy:", "certain:", "fix:", "where:", "seen:"]
    assert left.startswith("gpuwhy: error[device.ordinal]") and left.endswith("invalid device ordinal\n")


@pytest.mark.parametrize(
    ("script", "variables", "prepare", "expected"),
    [
        (f"{RUN} true", POD, f"touch {LOG}", ""),
        (f"{RUN} {ORDINAL}", POD, "true", None),
        (f"env -u KUBERNETES_SERVICE_HOST {RUN} {ORDINAL}", {}, f"touch {LOG}", ""),
        (f"{RUN} sh -c 'echo mine > {LOG}; exit 1'", POD, f"touch {LOG}", "mine\n"),
        (f"{RUN} {ORDINAL}", POD, f"mkfifo {LOG}", None),
        (f"{RUN} {ORDINAL}", POD, f"touch {LOG}; mount -B -o ro {LOG} {LOG}", ""),
    ],
    ids=["success", "no file", "outside Kubernetes", "the job's own", "not a file", "read-only"],
)
def test_when_nothing_is_written(container, script, variables, prepare, expected):
    status, errors, left = container(script, variables, prepare)
    assert (status, left, "fault in gpuwhy" in errors) == (int(not script.endswith("true")), expected, False)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{RUN} {ORDINAL}; {RUN} {KEY}", "not_gpu"),
        (f"{RUN} {RUN} {ORDINAL}", "device.ordinal"),
        (f"{RUN} sh -c {shlex.quote(f'{RUN} {ORDINAL}; {KEY}')}", "not_gpu"),
        (f"export JOB_COMPLETION_INDEX=3; {RUN} {ORDINAL}; {RUN} {KEY}", "device.ordinal"),
    ],
    ids=["a later run", "nested", "the outer's own", "a later task of one launch"],
)
def test_which_failure_is_left(container, script, cause):
    left = container(script)[2]
    assert left.startswith(f"gpuwhy: error[{cause}]") and left.count("seen: ") == 1


def test_secrets_are_hidden_from_those_who_can_read_the_pod(container):
    _, errors, left = container(f"{RUN} {python(f'raise KeyError({TOKEN!r})')}")
    assert (TOKEN in errors, TOKEN in left, "KeyError" in left) == (True, False, True)


@pytest.mark.parametrize("letter", ["x", "é", "显", "😀", "\udc80", "\x1b[2J\n"])
def test_a_long_message_is_cut_between_characters_and_never_inside_a_command(letter):
    long, steps = "a" + letter * 5000, (Step("first", "python " + "x" * 2900), Step("b" + letter * 5000, "nvidia-smi"))
    evidence = tuple(Evidence("log", line, long) for line in range(9))
    data = message(Report(True, (Finding("memory.taken", "likely", long, Where(), evidence, steps * 3, None),)))
    lines = data.decode().splitlines()
    assert len(data) <= 4096 and all(line.isprintable() for line in lines)
    assert [line[:6] for line in lines[:3]] == ["gpuwhy", "likely", "fix: f"]
    assert {line.strip() for line in lines if line.startswith(" ")} <= {step.command for step in steps}
