"""A record on a small disk that really fills, before the job, during it or at its end."""

import errno
import json
import resource
import shlex
import subprocess
import textwrap

import pytest
from support.launching import GPUWHY, command, explained, job, last_record, records, run, until
from support.private_mounts import with_own_mounts

from gpuwhy.record import write
from gpuwhy.record.load import load_timeline
from gpuwhy.record.schema import Record, Sample

HELPERS = """
    from pathlib import Path
    record, filler = Path(os.environ['GPUWHY_RECORD']), Path(os.environ['XDG_STATE_HOME'], 'filler')
    def wait_for(pattern, size=0):
        while not [path for path in record.glob(pattern) if path.stat().st_size >= size]: time.sleep(0.02)
    def fill():
        wait_for('.spare', 128 << 10)
        subprocess.run(f'cat /dev/zero >> {filler}', shell=True, stderr=subprocess.DEVNULL)
    def chatter(): print('\\n'.join(f'step {step} loss 0.5' for step in range(20_000)))
"""
FAIL = "raise RuntimeError('CUDA error: invalid device ordinal')"
CUT = "cut short (No space left on device)"


def flat(text):
    return " ".join(text.split())


def shown(*words):
    return flat(subprocess.check_output([*GPUWHY, "explain", *words], stdin=subprocess.DEVNULL, text=True))


@pytest.fixture
def on_a_small_disk(tmp_path):
    """Runs a job there, and then copies its record to where the test's own are."""

    def launch(source, first="true"):
        words = shlex.join(command(job(textwrap.dedent(HELPERS) + source)))
        script = f"""
            mount -t tmpfs -o size=1m none "$DISK"; {first}; XDG_STATE_HOME="$DISK" {words}; status=$?
            cp -a "$DISK/gpuwhy" "$XDG_STATE_HOME"; exit $status
        """
        return with_own_mounts(script, {"DISK": str(tmp_path)})

    return launch


@pytest.mark.parametrize(
    "source",
    [
        f"fill(); chatter(); wait_for('.cut-*'); {FAIL}",
        f"fill(); chatter(); {FAIL}",
        f"fill(); chatter(); subprocess.run([sys.executable, '-c', {FAIL!r}]); print(' .\\n' * 90_000); sys.exit(1)",
    ],
    ids=["during the job", "at its end", "long before its last line"],
)
def test_a_disk_that_stays_full_still_gets_the_status_and_the_error(on_a_small_disk, source):
    result = on_a_small_disk(source)
    assert (result.returncode, result.stdout.count(" loss 0.5\n"), CUT in flat(result.stderr)) == (1, 20_000, True)
    assert (last_record()["status"], last_record()["cut"]) == (1, "No space left on device")
    assert CUT in shown() and "error[device.ordinal]" in shown()
    assert not [path for path in records()[0].iterdir() if path.name.startswith(".") or path.suffix == ".new"]


def test_a_disk_that_was_full_from_the_start_still_says_that_the_job_failed(on_a_small_disk):
    result = on_a_small_disk(FAIL, first='cat /dev/zero > "$DISK/filler" 2>/dev/null')
    assert "error[device.ordinal]" in result.stderr
    assert explained()["failed"] and CUT in shown() and "failed (status 1)" in shown("--list")


def test_a_job_that_succeeds_is_told_that_its_record_was_cut(on_a_small_disk):
    result = on_a_small_disk("fill(); chatter()")
    assert (result.returncode, "launch.no_record" in result.stderr, CUT in result.stderr) == (0, True, True)
    assert not explained(records()[0])["failed"] and CUT in shown(records()[0])


def test_a_record_is_whole_again_once_the_disk_has_room(on_a_small_disk):
    result = on_a_small_disk(f"fill(); chatter(); wait_for('.cut-*'); filler.unlink(); wait_for('.spare'); {FAIL}")
    assert "cut short" not in flat(result.stderr) + shown() and last_record()["cut"] is None
    assert (records()[0] / "output.log").read_text().count(" loss 0.5\n") == 20_000
    assert any("No space" in entry["why"] for entry in explained()["unchecked"])  # the side logs may have lost text


def test_the_timeline_catches_up_too(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    recorder = write.Recorder(Record(), str(tmp_path), listed=False)
    with monkeypatch.context() as patch:
        patch.setattr(write, "append_whole", no_room)
        recorder.add_sample(Sample(1))
        until(lambda: recorder.error)
    recorder.add_sample(Sample(2))
    recorder.close()
    assert (load_timeline(recorder.folder), recorder.error) == (([Sample(1), Sample(2)], []), None)


def test_a_record_says_that_it_was_cut_although_gpuwhy_was_killed_too(on_a_small_disk):
    on_a_small_disk("fill(); chatter(); wait_for('.cut-*'); os.kill(os.getppid(), 9)")
    assert CUT in shown() and last_record()["status"] is None
    assert "no failure shown" not in shown()
    assert any(CUT in entry["why"] for entry in explained()["unchecked"])


@pytest.mark.parametrize("limit", [0, 500, 20_000])
def test_a_limit_on_the_size_of_files_cuts_a_record_too(limit):
    failing = job(f"print('step\\n' * 100_000); {FAIL}")
    run(failing, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert explained()["failed"] and "cut short (File too large)" in shown()


def test_a_record_with_room_keeps_nothing_aside_and_is_not_called_cut():
    run(job(FAIL))
    assert "cut" not in json.dumps(explained()["unchecked"]) and not list(records()[0].glob(".*"))
