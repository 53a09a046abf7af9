"""memory.growing: a leak is told, and the ways in which a healthy job's memory rises are not."""

import math
import random
import re
import subprocess

import pytest
from support.launching import explained, job, records, run, running

from gpuwhy.diagnosis.growth import Use, steady_growth
from gpuwhy.host.limits import Limits
from gpuwhy.logs.loss_lines import shows_a_step, tidied

GIB = 1 << 30


def first_growth(gib_at, seconds=900, progress=lambda second: second):
    """On a card of 80 GiB, with a look every five seconds."""
    uses = []
    for second in range(0, seconds, 5):
        used = int(gib_at(second) * GIB)
        uses.append(Use(second, used, 80 * GIB - used, progress(second)))
        if growth := steady_growth(uses):
            return second, growth
    return None


def test_a_leak_is_told_within_a_minute_with_its_rate_and_its_end():
    second, growth = first_growth(lambda second: 10 + second / 8)
    assert second <= 60
    assert (growth.bytes_a_second, second + growth.seconds_left) == pytest.approx((GIB / 8, 560))


def test_a_slow_leak_is_told_through_peaks_and_after_a_calm_start():
    chance = random.Random(0)
    second, growth = first_growth(lambda at: 30 + max(at - 3000, 0) / 1000 + 5 * (chance.random() < 0.3), 20_000)
    assert second < 8000 and growth.bytes_a_second == pytest.approx(GIB / 1000, rel=0.1)


HEALTHY = {
    "flat": lambda second: 60,
    "an allocator's cache settles": lambda second: 70 - 40 * math.exp(-second / 30),
    "evaluation takes more, once": lambda second: 40 + 25 * (second > 200),
    "each epoch gives it back": lambda second: 40 + second % 30,
    "too slow to matter": lambda second: 5 + second / 1000,
}


@pytest.mark.parametrize("gib_at", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_job(gib_at):
    assert first_growth(gib_at) is None


def test_growth_before_the_first_step_is_loading():
    assert first_growth(lambda second: min(second / 4, 60), progress=lambda second: max(second - 240, 0)) is None


@pytest.mark.parametrize(
    ("line", "is_a_step"),
    [
        ("step 12 of 900", True),
        ("Epoch 3:  40%|####      | 40/100 [00:08<00:12]", True),
        ("{'loss': 1.5, 'learning_rate': 1e-05}", True),
        ("Generation 39", True),
        ("2102.0757", True),
        ("Loading checkpoint shards:  50%|#####     | 2/4 [00:20<00:20]", False),
        ("Caching latents, batch 12", False),
        (" 40%|####      | 40/100 [00:08<00:12]", False),
    ],
)
def test_which_lines_are_steps(line, is_a_step):
    assert shows_a_step(tidied(line)) == is_a_step


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job", "job", {"memory.max": 8 * GIB, "memory.current": 7 * GIB, "memory.stat": "inactive_file {}"}),
        (
            "4:memory:/job",
            "memory/job",
            {
                "memory.limit_in_bytes": 8 * GIB,
                "memory.usage_in_bytes": 7 * GIB,
                "memory.stat": "inactive_file 0\ntotal_inactive_file {}",
            },
        ),
    ],
)
def test_a_control_groups_page_cache_is_room(tmp_path, membership, folder, files):
    texts = {f"sys/fs/cgroup/{folder}/{name}": str(text).format(4 * GIB) for name, text in files.items()}
    texts |= {"proc/self/cgroup": membership, "proc/meminfo": "MemTotal: 99000000 kB\nMemAvailable: 90000000 kB"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert Limits(str(tmp_path)).held_and_room() == (3 * GIB, 5 * GIB)


@pytest.mark.slow
def test_run_warns_of_a_leak_and_leaves_the_job_running(machine):
    machine.add_gpus(2)
    source = """
        start = time.monotonic()
        while True:
            allocate(GIB + int((time.monotonic() - start) * GIB / 5), 1)
            print("step", int(time.monotonic()), "loss 1.5")
            time.sleep(0.2)
    """
    with running(job(source), stdout=subprocess.DEVNULL) as process:
        assert re.match(r"gpuwhy: warning\[memory.growing\]: .* memory on GPU 1 grows by", process.stderr.readline())
        assert "total += loss" in process.stderr.readline() and process.poll() is None
        process.terminate()
        process.communicate()
    [warning] = explained(records()[-1])["warnings"]
    assert warning["where"]["gpu_index"] == 1 and "total += loss" in warning["fix"][0]["text"]
    assert float(warning["summary"].split("grows by ")[1].split()[0]) == pytest.approx(720, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("work", "warned"), [("weight.sum().backward()", ["memory.growing"]), ("weight.sum()", [])])
def test_a_job_that_prints_nothing_is_known_to_train_by_the_hook(machine, framework_python, work, warned):
    machine.add_gpus()
    source = f"""
        import torch
        weight, start = torch.ones(1, requires_grad=True), time.monotonic()
        while time.monotonic() < start + 65:
            allocate(GIB + int((time.monotonic() - start) * GIB / 5))
            {work}
            time.sleep(0.2)
    """
    assert run([framework_python("torch"), "-c", job(source)[-1]], timeout=200).returncode == 0
    assert [each["id"] for each in explained(records()[-1])["warnings"]] == warned
