"""Logs, the timeline and the history stay within their bounds."""

import json
import os
import random
import re
from pathlib import Path

import pytest

from gpuwhy.model.units import KIB, MIB
from gpuwhy.record import store
from gpuwhy.record.bounded_log import BoundedLog
from gpuwhy.record.load import load_timeline
from gpuwhy.record.schema import GpuUse, Holding, Record, Sample
from gpuwhy.record.write import Recorder


def find_errors(block):
    return [(block.index(word) + len(word), kind) for kind, word in enumerate((b"noisy", b"rare")) if word in block]


@pytest.mark.parametrize("seed", range(6))
def test_what_is_kept_is_the_output_itself_with_its_gaps_counted(tmp_path, seed):
    chance = random.Random(seed)
    lines = [b"line %d%s\n" % (number, b" noisy" * (number % 50 == 0)) for number in range(500_000)]
    lines[chance.randrange(100_000, 400_000)] = b"the rare one\n"
    data = b"".join(lines).replace(b"\n", b"\r" if seed == 0 else b"\n")
    log, position = BoundedLog(str(tmp_path / "log"), 256 * KIB, find_errors), 0
    while position < len(data):
        size = chance.choice([1, 100, 5000, 70_000, 250_000])
        log.add(data[position : position + size])
        position += size
        if chance.random() < 0.3:
            log.save()
            assert (tmp_path / "log").stat().st_size < 2 * MIB
    log.save()
    kept, position = (tmp_path / "log").read_bytes(), 0
    assert b"the rare one" in kept
    for text, gap in re.findall(rb"(.*?)(?:\[gpuwhy left out ([\d,]+) bytes here\]\n|\Z)", kept, re.DOTALL):
        text = text.removesuffix(b"\n") if seed == 0 else text
        assert data.startswith(text, position)
        position += len(text) + int(gap.replace(b",", b"") or 0)
    assert position == len(data)


def test_a_log_is_whole_again_once_the_disk_has_room(tmp_path):
    log = BoundedLog(str(tmp_path / "later" / "log"))
    log.add(b"first\n")
    with pytest.raises(FileNotFoundError):
        log.save()
    (tmp_path / "later").mkdir()
    log.add(b"second\n")
    log.save()
    assert (tmp_path / "later" / "log").read_text() == "first\nsecond\n"


def test_a_long_timeline_is_thinned_and_keeps_its_start_and_end(tmp_path):
    recorder = Recorder(Record(), str(tmp_path), listed=False)
    holders = tuple(Holding(pid, "python") for pid in range(30))
    for second in range(1500):
        recorder.add_sample(Sample(second, (GpuUse(0, second, holders),)))
    recorder.close()
    seconds = [sample.seconds for sample in load_timeline(recorder.folder)[0]]
    assert os.path.getsize(f"{recorder.folder}/timeline.jsonl") <= MIB
    assert (seconds[0], seconds[-50:], seconds) == (0, list(range(1450, 1500)), sorted(set(seconds)))


def test_pruning_takes_the_oldest_but_neither_a_running_job_nor_what_record_wrote(tmp_path):
    def entry(age, target=None, **fields):
        folder = Path(store.new_entry(["job"], "/", target))
        fields = {"status": 0, "host": {"name": os.uname().nodename}, **fields}
        (folder / "record.json").write_text(json.dumps(fields))
        (folder / "output.log").write_bytes(b"x" * MIB)
        os.utime(folder / "record.json", (1e9 - age, 1e9 - age))
        return folder

    link, running = entry(9, str(tmp_path)), entry(8, status=None, gpuwhy_pid=os.getpid(), started=4e9)
    old, kept, latest = entry(7), entry(2), entry(1)
    store.prune(str(latest), most_bytes=5 * MIB // 2)
    assert [each.exists() for each in (link, running, old, kept, latest)] == [False, True, False, True, True]
    assert (tmp_path / "output.log").exists()
