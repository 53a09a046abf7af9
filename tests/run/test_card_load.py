"""A GPU that is shared or held back, as the stand-in for NVML tells of it; and its activity in the record."""

import getpass
import os
import re
from pathlib import Path

import pytest
from support.fake_nvml import GIB, HANG, NOT_SUPPORTED

import gpuwhy
from gpuwhy.diagnosis.card_load import demand
from gpuwhy.engine.slowness import Scene, card_warnings
from gpuwhy.engine.verdict import diagnose
from gpuwhy.host import readings
from gpuwhy.host.holders import Job
from gpuwhy.host.limits import cores_allowed
from gpuwhy.host.nvml import Nvml
from gpuwhy.launch.monitor.idle_time import Waiting
from gpuwhy.model.activity import Load, Reading
from gpuwhy.model.findings import ActivitySeries
from gpuwhy.report import html, markdown
from gpuwhy.report.activity_chart import strip_of


@pytest.fixture
def read(machine):
    """Close readings of GPU 0, which a job keeps so busy."""
    machine.add_gpus()

    def read(busy):
        job = Job(machine.hold(0, GIB, busy=busy))
        with Nvml(answer_seconds=2) as nvml:
            reader, uses = readings.LoadReader(nvml, close_seconds=0), job.uses(nvml.snapshot())
            return [each for _ in range(4) for each in reader.read(uses)]

    return read


def warnings(found):
    return diagnose(list(card_warnings(found, Scene(None, None, (0,))))).warnings


def test_a_neighbour_is_named_with_its_share(machine, read):
    machine.hold(0, GIB, busy=5)
    pid = machine.hold(0, GIB, name="render", busy=55)
    [warning] = warnings(read(40))
    assert (warning.id, warning.where.gpu_index) == ("slow.shared", 0) and warning.fix
    theirs = warning._replace(summary=warning.summary.replace(f"user {getpass.getuser()}", "user jdoe"), evidence=())
    assert "jdoe" in theirs.summary and "jdoe" not in markdown.render(diagnose([theirs]))
    shares = "takes 55% of GPU 0's time, other processes take 5%, and the job gets 40%"
    assert re.match(rf"pid {pid} \(render.* {shares}", warning.summary)


def test_a_lone_neighbour_has_no_others_beside_it(machine, read):
    machine.hold(0, GIB, busy=55)
    assert warnings(read(40))[0].summary.endswith("takes 55% of GPU 0's time, and the job gets 40%")


@pytest.mark.parametrize(
    ("theirs", "ours", "settings"), [(0, 95, {}), (10, 85, {}), (95, 0, {}), (55, 40, {"pid_offset": 7})]
)
def test_an_idle_neighbour_an_idle_job_and_the_hosts_pids_give_nothing(machine, read, theirs, ours, settings):
    machine.set(0, **settings).hold(0, GIB, busy=theirs)
    assert warnings(read(ours)) == ()


@pytest.mark.parametrize(("name", "share"), [("nvidia-cuda-mps-server", 0.9), ("render", 0)])
def test_an_mps_servers_work_may_be_the_jobs(machine, read, name, share):
    machine.hold(0, GIB, name=name, busy=90)
    with Nvml(answer_seconds=2) as nvml:
        [use] = Job(os.getpid() + 100_000).uses(nvml.snapshot())
    assert readings.may_be_the_jobs(use) == bool(share)
    assert demand(read(0)) == pytest.approx(share)


def test_a_job_on_a_full_card_waits_only_if_it_leaves_its_turns_unused(machine, read):
    machine.hold(0, GIB, busy=90)
    assert demand(read(10)) == pytest.approx(0.2)


def test_bursts_beside_an_idle_neighbour_do_not_stand_for_the_pauses_between_them():
    burst, pause = Reading(0, Load(0, 0.9, True, {7: 0.9}), (7,), own=0.9), Reading(0, Load(0, 0, True), (7,))
    assert demand([burst, pause, pause] * 2) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("settings", "says", "fix"),
    [
        ({"clock_reasons": 0x20, "clock": 900, "celsius": 88}, "900 of its 1980 MHz by heat, at 88 °C", "fans"),
        ({"clock_reasons": 0x48, "clock": 495, "celsius": NOT_SUPPORTED}, "by heat", "fans"),
        ({"clock_reasons": 0x88, "clock": 495}, "power brake", "power supplies"),
        ({"clock_reasons": 0x8, "clock": 495}, "its own protection", "power supplies"),
        ({"lanes": 1, "pcie": 3, "kb_in": 800_000}, "PCIe 3 x1, and the job's copies use 0.8 of its 1.0 GB/s", "riser"),
    ],
)
def test_a_card_that_is_held_back(machine, read, settings, says, fix):
    machine.set(0, **settings)
    [warning] = warnings(read(95))
    assert warning.id == "slow.throttled" and says in warning.summary and fix in warning.fix[0].text


@pytest.mark.parametrize(
    ("settings", "busy"),
    [
        pytest.param({"clock_reasons": 0x4, "clock": 1100}, 100, id="power capping"),
        pytest.param({"clock_reasons": 0x20, "clock": 1850}, 100, id="a little warm"),
        pytest.param({"clock_reasons": 0x20, "clock": 345}, 5, id="nearly idle"),
        pytest.param({"lanes": 1, "pcie": 3, "kb_in": 50_000}, 100, id="a narrow link that is hardly used"),
        pytest.param({"kb_in": 50_000_000}, 100, id="a full link of full width"),
        pytest.param({"clock_reasons": NOT_SUPPORTED, "lanes": NOT_SUPPORTED}, 100, id="no answers"),
    ],
)
def test_a_card_that_is_not(machine, read, settings, busy):
    machine.set(0, **settings)
    found = read(busy)
    assert len(found) == 4 and warnings(found) == ()


@pytest.mark.parametrize("answer", [NOT_SUPPORTED, HANG])
def test_a_card_that_does_not_say_gives_no_readings(machine, read, answer):
    machine.set(0, busy=answer)
    assert read(50) == []


@pytest.mark.parametrize(
    ("phases", "matters"),
    [
        ([(0.1, 5)], True),
        ([(0.9, 3600), (0.1, 300)], False),
        ([(0.9, 3600), (0.1, 600)], True),
        ([(0.1, 60), (0.9, 5)], False),
    ],
)
def test_a_slow_phase_of_a_busy_job_must_last(phases, matters):
    waiting = Waiting()
    for busy, seconds in phases:
        waiting.add([Reading(0, Load(0, busy), (1,))], seconds)
    assert waiting.matters == matters


@pytest.mark.parametrize(
    ("line", "files", "quota"),
    [
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, 0.5),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "25000", "cpu/job/cpu.cfs_period_us": "100000"}, 0.25),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_control_groups_quota_limits_the_cores(tmp_path, line, files, quota):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {f"proc/{os.getpid()}/cgroup": line}
    for name, text in named.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores_allowed([os.getpid()], str(tmp_path)) == (quota or len(os.sched_getaffinity(0)))


def test_the_chart_keeps_its_means_when_the_timeline_has_lost_lines():
    points = tuple((second, min(second, 500)) for second in range(1001))
    whole, thin = (strip_of(ActivitySeries(0, each), 0, 1000) for each in (points, points[::500]))
    assert whole.mean == thin.mean == "50%" and thin.path == "M0.00 100V0.0H50.00V100.0H100.00V100Z"
    assert strip_of(ActivitySeries(0, ((3, 0), (3, 9))), 0, 10) is None


def test_a_stored_record_keeps_its_warning_its_cure_and_its_activity():
    report = gpuwhy.explain(Path(__file__).parents[1] / "fixtures" / "records" / "starved_gpu")
    [warning] = report.warnings
    assert (warning.id, warning.where.line, report.unchecked) == ("slow.input", 6, ())
    assert warning.fix[0].command == "python train.py --num_workers 1"
    assert "running a kernel:</b> 8% of the time" in html.render(report)
