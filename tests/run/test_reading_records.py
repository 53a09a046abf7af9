"""Records are read on any machine, in any state. The fixtures are format 1, from a real GPU, with names replaced."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

import gpuwhy
from gpuwhy.model.facts import Holder, Task
from gpuwhy.model.findings import Background, Unchecked
from gpuwhy.record.load import load_record
from gpuwhy.record.run_facts import read_record
from gpuwhy.record.schema import GpuUse, Holding, Sample, to_json
from gpuwhy.record.timeline import uses_at_failure

FIXTURES = Path(__file__).parents[1] / "fixtures" / "records"
EXAMPLES = Path(__file__).parents[2] / "examples" / "records"
PLANTED = {
    FIXTURES / "jax_sibling": "memory.sibling",
    FIXTURES / "bad_label_exit_0": "code.index",
    FIXTURES / "wrong_architecture": "stack.arch",
    FIXTURES / "hidden": "device.hidden",
    FIXTURES / "recovered": None,
    FIXTURES / "checked_index": "code.index",
    FIXTURES / "checked_number": "code.numeric",
    FIXTURES / "worker_bus_error": "host.disk",
    EXAMPLES / "list_fills_the_card": "memory.exhausted",
    EXAMPLES / "neighbour_fills_the_card": "memory.taken",
    EXAMPLES / "job_fills_the_card": "memory.exhausted",
    EXAMPLES / "stray_write": "code.illegal_access",
}


@pytest.fixture
def record(tmp_path):
    return Path(shutil.copytree(FIXTURES / "jax_sibling", tmp_path / "record"))


def of_type(folder, kind):
    return [fact for fact in read_record(str(folder)) if isinstance(fact, kind)]


def complaints(folder):
    return " ".join(entry.why for entry in of_type(folder, Unchecked))


@pytest.mark.parametrize(("folder", "cause"), PLANTED.items(), ids=[folder.name for folder in PLANTED])
def test_a_real_record_gives_its_planted_cause(folder, cause):
    report = gpuwhy.explain(folder)
    first = [(finding.cause, finding.confidence != "possible") for finding in report.findings[:1]]
    assert (report.failed, first) == ((True, [(cause, True)]) if cause else (False, []))


@pytest.mark.parametrize(
    ("folder", "culprit"),
    [
        (EXAMPLES / "list_fills_the_card", "`all_scores`, at next_item.py:27"),
        (FIXTURES / "checked_index", "index -100 at step 0 in gather"),
        (FIXTURES / "checked_number", "the backward pass of sqrt"),
        (FIXTURES / "worker_bus_error", "features.bin"),
    ],
)
def test_what_the_hook_wrote_is_still_read_and_a_record_without_it_still_explained(folder, culprit, tmp_path):
    assert culprit in gpuwhy.explain(folder).findings[0].summary
    bare = gpuwhy.explain(shutil.copytree(folder, tmp_path / "record", ignore=shutil.ignore_patterns("inside")))
    assert bare.findings and culprit not in bare.findings[0].summary


def test_every_field_of_format_1_is_still_read(record):
    written, read = json.loads((record / "record.json").read_text()), to_json(load_record(record))
    assert {name: read[name] for name in written} == written


def test_memory_over_time_is_given_by_process(record):
    (background,) = of_type(record, Background)
    feeder, trainer = background.memory
    assert (feeder.relation, trainer.name) == ("job", "python3 train.py")
    assert max(size for _, size in feeder.points) > feeder.total_bytes * 0.7
    assert feeder.points[0][0] < trainer.points[0][0] < background.failed_after_seconds


def test_the_failure_is_the_fullest_moment_of_the_job_s_last_seconds():
    def sample(seconds, own, others=0):
        holders = (Holding(1, "job", own, "job", descendant=True),) if own else ()
        return Sample(seconds, (GpuUse(0, own + others, holders),))

    early_peak, failure, ending, successor = sample(1, 79), sample(60, 40), sample(300, 1), sample(301, 0, others=80)
    samples = [sample(0, 0), early_peak, sample(2, 10), failure, ending, successor]
    assert uses_at_failure(samples, 330) == list(failure.gpus)
    never_listed = [sample(0, 0, others=80), sample(10, 0, others=70)]
    assert uses_at_failure(never_listed, 30) == list(never_listed[1].gpus)


def test_a_record_that_is_cut_off_gives_what_is_left(record):
    text = (record / "record.json").read_text()
    (record / "record.json").write_text(text[: text.index('"packages"') + 40])
    with (record / "timeline.jsonl").open("a") as timeline:
        timeline.write('{"seconds": 9, "gp')
    assert of_type(record, Task)[0].status == 1
    assert of_type(record, Holder)
    assert complaints(record).count("cut off") == 2


def test_a_blank_line_in_the_timeline_is_no_damage(record):
    timeline = record / "timeline.jsonl"
    timeline.write_text(timeline.read_text().replace("\n", "\n \n"))
    assert of_type(record, Holder) and "cut off" not in complaints(record)


def test_a_newer_format_is_read_as_far_as_it_is_known(record):
    fields = json.loads((record / "record.json").read_text()) | {"format": 2, "novel": {}, "cards": "moved"}
    (record / "record.json").write_text(json.dumps(fields))
    assert of_type(record, Task)[0].status == 1
    assert "upgrade" in complaints(record)
    assert "cards is damaged" in complaints(record)


@pytest.mark.parametrize("name", ["record.json", "timeline.jsonl"])
@pytest.mark.parametrize(
    "content", ["[" * 200_000, "9" * 9000, "null", "\udcff\0", "fifo", "huge"], ids=lambda text: ascii(text[:4])
)
def test_a_file_that_is_no_record_is_said_to_be_unread(record, name, content):
    (record / name).unlink()
    os.mkfifo(record / name) if content == "fifo" else (record / name).write_bytes(os.fsencode(content))
    if content == "huge":
        os.truncate(record / name, 1 << 30)
    assert any(name in entry.what + entry.why for entry in of_type(record, Unchecked))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if key != "packages":
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("seed", range(5))
def test_no_value_in_any_place_raises(record, seed):
    chance = random.Random(seed)
    odd = [None, True, 0, -1, -999, 1 << 61, 1 << 99, 0.5, float("nan"), "", "\ud800\x1b[2J", [], [[]], [-1], {}, [{}]]
    texts = [(record / name).read_text() for name in ("record.json", "timeline.jsonl")]
    for _ in range(40):
        fields, samples = json.loads(texts[0]), [json.loads(line) for line in texts[1].splitlines()]
        for container, key in chance.sample([*places(fields), *places(samples)], 8):
            container[key] = chance.choice(odd)
        (record / "record.json").write_text(json.dumps(fields))
        (record / "timeline.jsonl").write_text("\n".join(map(json.dumps, samples)))
        assert gpuwhy.explain(record).to_dict()["schema"] == 1


@pytest.mark.parametrize("kept", [0, 200, None])
def test_the_timeline_names_the_holder_when_record_json_is_cut_off(tmp_path, kept):
    folder = Path(shutil.copytree(EXAMPLES / "neighbour_fills_the_card", tmp_path / "record"))
    (folder / "record.json").write_bytes((folder / "record.json").read_bytes()[:kept])
    assert any(holder.relation == "outside" and holder.moment == "failure" for holder in of_type(folder, Holder))
    background = gpuwhy.explain(folder).background
    assert ("neighbour.py" in " ".join(background.notes)) == (kept is not None)
    assert background.memory and "still running" not in complaints(folder)


def test_a_record_that_is_replaced_as_it_is_opened_is_read_whole(tmp_path, monkeypatch):
    path, stat = tmp_path / "record.json", os.stat
    path.write_text('{"pid": 7}')

    def stat_and_replace(name, **options):
        status = stat(name, **options)
        if name == str(path):
            path.write_text('{"pid": 7, "cwd": "/project"}')
        return status

    monkeypatch.setattr(os, "stat", stat_and_replace)
    assert load_record(tmp_path).cwd == "/project"
