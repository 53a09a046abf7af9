"""Merging the records in one folder: the first rank and its GPU, a node with no record, and several launches."""

import json
import shutil
from pathlib import Path

import pytest

import gpuwhy

FIXTURES = Path(__file__).parents[1] / "fixtures" / "cluster"
LOST = (
    'Traceback (most recent call last):\n  File "train.py", line 40, in <module>\n'
    "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.7]:27534\n"
)
BUG = "Traceback (most recent call last):\n  File \"train.py\", line 12, in <module>\nKeyError: 'label'\n"


def write(parent, rank, output, status=1, launch="job7-step0-restart0", world_size=8, started=1000.0, **fields):
    host = f"n{rank // 2}"
    folder = parent / f"{launch}-rank{rank}-{host}-{started}"
    folder.mkdir()
    record = {
        "format": 1, "command": ["python", "train.py"], "status": status, "failed": bool(status), "seconds": 5,
        "started": started, "host": {"name": host}, "variables": {"SLURM_STEP_NODELIST": "n[0-3]"},
        "task": {"launcher": "slurm", "launch": launch, "rank": rank, "world_size": world_size},
    }  # fmt: skip
    (folder / "record.json").write_text(json.dumps(record | fields))
    (folder / "output.log").write_text(output)
    return folder


def test_511_victims_fold_into_one_line(tmp_path):
    for rank in range(512):
        write(tmp_path, rank, BUG if rank == 301 else LOST, world_size=512, started=1000.0 + (rank == 301) * 60)
    report = gpuwhy.explain(tmp_path)
    assert report.findings[0].where[:2] == ("n150", 301)
    assert report.background.notes[0] == "511 ranks then lost their peer"


def test_the_gpu_of_the_rank_is_the_one_that_its_process_held(tmp_path):
    cards = [{"gpu": gpu, "uuid": f"GPU-{gpu}", "total_bytes": 80 << 30} for gpu in range(4)]
    for rank in range(8):
        folder = write(tmp_path, rank, BUG if rank == 5 else LOST, pid=100 + rank, cards=cards, visible=[2, 3])
        pair = rank - rank % 2
        uses = [
            {
                "gpu": 2 + each,
                "holders": [
                    {"pid": 100 + pair + each, "used_bytes": 1 << 30, "relation": "job", "descendant": each == rank % 2}
                ],
            }
            for each in (0, 1)
        ]
        (folder / "timeline.jsonl").write_text(json.dumps({"seconds": 4, "gpus": uses}) + "\n")
    assert gpuwhy.explain(tmp_path).findings[0].where[:4] == ("n2", 5, 1, "GPU-3")


def test_a_node_that_left_no_record_is_the_evidence(tmp_path):
    for rank in (0, 1, 2, 3, 6, 7):
        write(tmp_path, rank, LOST)
    report = gpuwhy.explain(tmp_path)
    assert report.findings[0].cause == "host.killed" and report.findings[0].where[:2] == ("n2", 4)
    assert "no log from ranks 4-5, nor from node n2" in report.background.notes


@pytest.mark.parametrize("second", ["job7-step0-restart1", "job7-step0-restart0"], ids=["a new name", "the same name"])
def test_only_the_last_launch_that_failed_is_judged(tmp_path, second):
    for launch, started, culprit in (("job7-step0-restart0", 1000.0, 1), (second, 2000.0, 6), ("later", 3000.0, None)):
        for rank in range(8):
            output, status = ("done\n", 0) if culprit is None else (BUG if rank == culprit else LOST, 1)
            write(tmp_path, rank, output, status, launch, started=started + rank)
    report = gpuwhy.explain(tmp_path)
    assert report.findings[0].where.rank == 6 and "7 ranks then lost their peer" in report.background.notes
    assert any(entry.what.startswith("2 other launches") for entry in report.unchecked)


# These are format 1, written on a real GPU, with paths replaced and timelines shortened.


def test_a_recorded_skipped_collective():
    finding = gpuwhy.explain(FIXTURES / "skipped_collective").findings[0]
    assert (finding.cause, finding.confidence) == ("dist.desync", "certain")
    assert (finding.where.rank, finding.where.gpu, finding.where.line) == (1, 0, 50)


@pytest.mark.parametrize("without", ["flight", "stacks.json"])
def test_the_stacks_and_the_dumps_each_name_the_rank_alone(tmp_path, without):
    shutil.copytree(FIXTURES / "skipped_collective", tmp_path / "records", ignore=shutil.ignore_patterns(without))
    if without == "stacks.json":
        for dump in tmp_path.glob("records/*/flight/*"):
            dump.rename(tmp_path / dump.name)
        shutil.rmtree(tmp_path / "records")
    assert gpuwhy.explain(tmp_path).findings[0].where.rank == 1


def test_one_tasks_record_alone_blames_no_absent_rank_with_confidence():
    report = gpuwhy.explain(next((FIXTURES / "skipped_collective").glob("*rank0*")))
    assert report.failed and report.findings[0].confidence == "possible"


@pytest.mark.parametrize("name", ["endless_kernel_stall", "endless_kernel_timeout"])
def test_a_single_nccl_rank_cannot_be_out_of_step(name):
    report = gpuwhy.explain(FIXTURES / name)
    assert report.findings[0].cause == "code.stuck" and "dist.desync" in dict(report.ruled_out)


def test_a_recorded_check():
    report = gpuwhy.explain(FIXTURES / "node_check")
    assert not report.failed and "2 of 2 connections between tasks worked, on lo" in report.background.notes


@pytest.mark.parametrize(("fixture", "name"), [("skipped_collective", "stacks.json"), ("node_check", "node.json")])
def test_a_damaged_file_is_named_and_the_rest_is_read(tmp_path, fixture, name):
    shutil.copytree(FIXTURES / fixture, tmp_path / "records")
    path = next(tmp_path.glob(f"records/*rank0*/{name}"))
    path.write_bytes(path.read_bytes()[:200])
    assert (str(path), "it is cut off or damaged") in gpuwhy.explain(tmp_path).unchecked


def test_another_programs_node_json_is_read_as_text(tmp_path):
    (tmp_path / "node.json").write_text('{"name": "trainer"}\n' + BUG)
    assert gpuwhy.explain(tmp_path).findings[0].cause == "not_gpu"
