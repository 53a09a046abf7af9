"""The side logs of very many processes: the empty ones go, and no text is lost."""

import os
import signal
import subprocess
import sys

import pytest
from support.launching import job, records, running

from gpuwhy.host import file_writers
from gpuwhy.record.side_logs import SideLogs

GONE = 5_000_000  # above any pid


@pytest.fixture
def logs(tmp_path):
    """With a hundred empty logs of processes that have ended."""
    found = SideLogs(str(tmp_path))
    for pid in range(GONE, GONE + 100):
        (tmp_path / "logs" / f"cudnn.{pid}.log").touch()
    return found


@pytest.fixture
def local_disk(tmp_path):
    (tmp_path / "probe").touch()
    if not file_writers.has_no_writer(str(tmp_path / "probe")):
        pytest.skip("needs a local disk that grants leases")


def test_only_empty_logs_that_nobody_can_write_to_go_while_the_job_runs(logs, tmp_path, local_disk):
    inherited, with_text, living = (f"cublaslt.{pid}.log" for pid in (GONE, GONE + 1, os.getpid()))
    (tmp_path / "logs" / with_text).write_text("an error")
    (tmp_path / "logs" / living).touch()
    with open(tmp_path / "logs" / inherited, "w") as log:
        heir = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
    logs.trim()
    heir.communicate(b"late words")
    assert set(os.listdir(tmp_path / "logs")) == {inherited, with_text, living}
    assert (tmp_path / "logs" / inherited).read_text() == "late words"


def test_on_a_shared_disk_empty_logs_stay_until_the_end_and_are_seldom_listed(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(file_writers, "_is_local", lambda _: False)
    for pid in range(GONE, GONE + 5000):
        (tmp_path / "logs" / f"cublaslt.{pid}.log").touch()
    logs.trim()
    (tmp_path / "logs" / "cuda.log").write_text("noise\n" * 500_000)
    with monkeypatch.context() as patch:
        patch.delattr(os, "scandir")
        logs.trim()
    assert (tmp_path / "logs" / "cuda.log").stat().st_size == 0  # a flood is still caught
    assert len(os.listdir(tmp_path / "logs")) > 5100
    logs.finish()
    assert os.listdir(tmp_path / "logs") == ["cuda.log"]


def test_of_very_many_logs_all_text_is_kept_and_of_dumps_the_first(logs, tmp_path):
    for number in range(200):
        for name in (f"cudnn.{GONE + number}.log", f"core.{number}"):
            (tmp_path / "logs" / name).write_text(f"error {number}\n")
            os.utime(tmp_path / "logs" / name, (number, number))
    logs.finish()
    names = set(os.listdir(tmp_path / "logs"))
    assert (len(names), {"core.0", f"cudnn.{GONE}.log", f"cudnn.{GONE + 199}.log"} <= names) == (73, True)
    lines = {line for path in (tmp_path / "logs").glob("*.log") for line in path.read_text().splitlines()}
    assert lines == {f"error {number}" for number in range(200)}


def test_a_child_that_outlives_the_job_keeps_its_log(local_disk):
    source = f"""
        path = os.environ['CUDNN_LOGDEST_DBG']
        open(path.replace('%i', '{GONE}'), 'w').close()
        log = open(path.replace('%i', str(os.getpid())), 'w')
        if os.fork() == 0:
            input(); log.write('late words'); log.close()
    """
    with running(job(source)) as process:
        process.wait()
        process.communicate("\n")
    assert [path.read_text() for path in (records()[0] / "logs").iterdir()] == ["late words"]


def test_asking_about_a_file_that_others_keep_opening_sends_no_deadly_signal(tmp_path, local_disk):
    asking = """if True:
        import sys, time
        from gpuwhy.host.file_writers import has_no_writer
        end = time.monotonic() + 1
        while time.monotonic() < end: has_no_writer(sys.argv[1])
    """
    path = tmp_path / "probe"
    with subprocess.Popen([sys.executable, "-c", asking, path]) as asker:
        while asker.poll() is None:
            open(path, "a").close()
    assert asker.returncode == 0, signal.Signals(-asker.returncode)
