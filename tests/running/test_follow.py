"""`gpuwhy explain --follow`, as a process, on real files and pipes."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import jsonschema
import pytest
from support.server_logs import ILLEGAL, SERVERS, access, log_of, oom, traceback

from gpuwhy.logs.growing import GrowingFile

COMMAND = [sys.executable, "-m", "gpuwhy", "explain", "--follow"]
SCHEMA = json.loads(resources.files("gpuwhy.report").joinpath("schema.json").read_text())
DEATH, PATIENCE = "/app/serve.py:<module>", 60
DISK = "OSError: [Errno 28] No space left on device"


class Follower:
    def __init__(self, *words: object) -> None:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([*COMMAND, "--format", "json", *map(str, words)], text=True, **pipes)
        self._lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout), self._lines.put("")]).start()

    def report(self) -> Any:
        report = json.loads(self._lines.get(timeout=PATIENCE))
        jsonschema.validate(report, SCHEMA)
        return report

    def cause(self) -> str:
        return self.report()["findings"][0]["cause"]

    def rest(self) -> list[Any]:
        return [json.loads(line) for line in iter(lambda: self._lines.get(timeout=PATIENCE), "")]


@pytest.fixture
def follow() -> Iterator[Callable[..., Follower]]:
    started: list[Follower] = []
    yield lambda *words: started.append(Follower(*words)) or started[-1]
    for each in started:
        with each.process:
            each.process.kill()
            each.process.wait()


def append(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_sums_up_the_file_then_tells_what_is_new_and_counts_at_the_end(follow, tmp_path: Path, stop: int) -> None:
    log, server = tmp_path / "server.log", SERVERS["flask"]
    log.write_text(log_of(server, [oom()] * 37, 5)[0] + traceback(ILLEGAL, DEATH)[:200])
    follower = follow(log)
    assert " 37 times" in follower.report()["findings"][0]["summary"]
    append(log, traceback(ILLEGAL, DEATH)[200:])
    first = follower.report()
    assert first["error"]["line"] == log.read_text().count("\n")
    append(log, traceback(ILLEGAL, DEATH) * 4)
    follower.process.send_signal(stop)
    (last,) = follower.rest()
    assert (last["error"], last["findings"][0]["summary"][:8]) == (first["error"], "5 times,")
    assert follower.process.wait() == 128 + stop


def test_it_follows_several_files_through_rotation(follow, tmp_path: Path) -> None:
    one, other = tmp_path / "one.log", tmp_path / "other.log"
    one.write_text("$ python serve.py --batch-size 8\n")
    other.write_text(traceback(DISK, DEATH))
    follower = follow(one, other)
    assert follower.report()["input"] == str(other)
    one.rename(tmp_path / "one.log.1")
    one.write_text(traceback(oom(), DEATH))
    report = follower.report()
    assert (report["input"], report["error"]["line"]) == (str(one), 18)
    assert "--batch-size 4" in str(report["findings"][0]["fix"])
    other.write_text(traceback(ILLEGAL, DEATH) + access(200) * 50)
    assert follower.cause() == "code.illegal_access"


def test_a_pipe_is_reported_while_it_is_open_and_summed_up_when_it_closes(follow) -> None:
    follower = follow()
    print(traceback(oom(), DEATH), file=follower.process.stdin, flush=True)
    assert follower.cause() == "memory.exhausted"
    print(traceback(oom(5), DEATH) + traceback(DISK, DEATH), end="", file=follower.process.stdin)
    follower.process.stdin.close()
    assert [each["findings"][0]["summary"][:8] == "2 times," for each in follower.rest()] == [False, True]
    assert follower.process.wait() == 0


def run(*words: object, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([*COMMAND, *map(str, words)], input=text, capture_output=True, text=True, timeout=PATIENCE)


def test_the_text_has_one_report_and_a_summary(tmp_path: Path) -> None:
    page = run(text=log_of(SERVERS["kubectl --timestamps"], [oom(n) for n in range(1, 38)], 0)[0]).stdout
    assert page.count("error[memory.exhausted]") == 1
    assert "memory.exhausted: 37 times, from 2026-03-02T10:00:01 to 2026-03-02T10:00:37" in page
    assert "no failure in 3 lines" in run(text=access(200) * 3).stdout
    run("-o", tmp_path / "faults.jsonl", text=access(200))
    assert json.loads((tmp_path / "faults.jsonl").read_text())["failed"] is False


def test_it_ends_when_its_reader_has(tmp_path: Path) -> None:
    (log := tmp_path / "quiet.log").touch()
    with subprocess.Popen([*COMMAND, log], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("a.log --each", "does not go with --each"),
        ("--pid 1", "does not go with --pid"),
        ("a.log --format html", "text or JSON"),
        ("a.log -o a.log", "being followed"),
        ("missing.log", "no such file"),
        (".", "it is a folder"),
        ("a.gz", "compressed"),
    ],
)
def test_what_does_not_go_with_it_is_refused(tmp_path: Path, monkeypatch, words: str, error: str) -> None:
    monkeypatch.chdir(tmp_path)
    Path("a.log").write_text("kept\n")
    Path("a.gz").write_bytes(b"\x1f\x8b\x08")
    done = run(*words.split())
    assert (done.returncode, done.stdout, Path("a.log").read_text()) == (2, "", "kept\n")
    assert error in done.stderr


def drained(file: GrowingFile) -> bytes:
    """With a bar where the file started over."""
    return b"".join(b"|" * growth.starts_over + growth.data for growth in (file.poll() for _ in range(4)))


def test_a_renamed_file_is_read_until_its_writer_moves_on(tmp_path: Path) -> None:
    (log := tmp_path / "a.log").write_text("one\n")
    file = GrowingFile(str(log))
    old = log.rename(tmp_path / "a.log.1")
    assert [file.poll().news for _ in range(3)] == [None, "is gone; waiting for it", None]
    log.touch()
    assert drained(file) == b""
    append(old, "two\n")
    append(log, "three\n")
    assert drained(file) == b"two\n|three\n"


@pytest.mark.parametrize("refill", ["x\n", "uno\n", "more than there was\n"])
def test_a_file_that_was_emptied_is_read_from_its_start(tmp_path: Path, refill: str) -> None:
    (log := tmp_path / "a.log").write_text("one\n")
    file = GrowingFile(str(log))
    assert drained(file) == b"one\n"
    os.truncate(log, 0)
    append(log, refill)
    assert drained(file) == b"|" + refill.encode()
