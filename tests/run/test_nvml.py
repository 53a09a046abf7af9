import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.fake_nvml import CRASH, GIB, GPU_IS_LOST, HANG, HOST_PID, MIB, NOT_SUPPORTED, VERSION_MISMATCH
from support.launching import job, last_record, records, running, until

from gpuwhy.host import nvml
from gpuwhy.host.gpus import GpuProcess
from gpuwhy.host.live import live_facts
from gpuwhy.model.facts import Device, Driver, Holder, Unknown
from gpuwhy.model.findings import Unchecked
from gpuwhy.model.units import parse_version


def of_type(facts, kind):
    return [fact for fact in facts if isinstance(fact, kind)]


def test_a_gpu_is_read_in_full(machine):
    machine.add_gpus(2)
    machine.set(1, compute_mode=3, display=1, ecc_corrected=7, rows=(2, 1, 0, 0), fabric=(3, 0))
    held = {kind: machine.hold(1, GIB, kind=kind) for kind in ("compute", "graphics", "mps")}
    snapshot = nvml.snapshot()
    gpu = snapshot.gpus[1]
    assert (snapshot.driver, snapshot.cuda) == ("580.65.06", (13, 0))
    assert (gpu.uuid, gpu.pci_address, gpu.capability) == (machine.uuid(1), "0000:11:00", (9, 0))
    assert (gpu.compute_mode, gpu.display, gpu.ecc_corrected, gpu.remapped_rows) == ("exclusive", True, 7, 3)
    assert (gpu.fabric, gpu.defect, gpu.used_bytes, gpu.unlisted_bytes) == ("completed", None, 3 * GIB, 0)
    assert set(gpu.processes) == {GpuProcess(pid, GIB, kind) for kind, pid in held.items()}


def test_a_refused_query_is_unknown_with_its_reason(machine):
    machine.add_gpus(processes=NOT_SUPPORTED, memory=NOT_SUPPORTED)
    (gpu,) = nvml.snapshot().gpus
    assert gpu.processes == Unknown("NVML answered: Not Supported")
    assert (gpu.free_bytes, gpu.reasons["memory"]) == (None, "NVML answered: Not Supported")
    assert len(of_type(live_facts(), Unchecked)) == 2


@pytest.mark.parametrize(("fault", "reason"), [(HANG, "did not answer"), (CRASH, "crashed"), (GPU_IS_LOST, "lost")])
def test_one_bad_gpu_does_not_hide_the_others(machine, fault, reason):
    machine.add_gpus(3).set(1, memory=fault)
    with nvml.Nvml(answer_seconds=2) as door:
        gpus = door.snapshot().gpus
    assert reason in gpus[1].failure.reason
    assert [gpu.defect is None for gpu in gpus] == [True, False, True]


def test_a_gpu_that_was_silent_is_asked_again_ever_less_often(machine, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(nvml, "time", SimpleNamespace(monotonic=lambda: now[0]))
    machine.add_gpus().set(0, memory=HANG)

    with nvml.Nvml(answer_seconds=2) as door:

        def answers_at(seconds):
            now[0] = seconds
            return door.snapshot().gpus[0].failure is None

        assert not answers_at(0) and not answers_at(3)
        machine.set(0, memory=(80 * GIB, 480 * MIB, 0))
        assert not answers_at(10) and answers_at(20)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "is_lost"), [(HANG, False), (GPU_IS_LOST, True)])
def test_a_gpu_that_answers_again_was_lost_only_if_it_said_so(machine, fault, is_lost):
    def is_sampled():
        timelines = [path for folder in records() for path in folder.glob("timeline.jsonl")]
        return timelines and json.loads(timelines[0].read_text().splitlines()[-1])["gpus"]

    machine.add_gpus()
    with running(job("input()")) as process:
        until(is_sampled)
        machine.set(0, memory=fault)
        until(lambda: last_record()["cards"][0].get("lost") and not is_sampled())
        machine.set(0, memory=(80 * GIB, 480 * MIB, 0))
        until(is_sampled)
        process.communicate("\n")
    assert bool(last_record()["cards"][0].get("lost")) == is_lost


@pytest.mark.parametrize(("fault", "code"), [(HANG, None), (VERSION_MISMATCH, 18)])
def test_a_driver_that_does_not_start_says_why(machine, fault, code):
    machine.add_gpus().set(init=fault)
    with nvml.Nvml(start_seconds=3 if code is None else 60) as door:
        snapshot = door.snapshot()
    assert (snapshot.failure.code, snapshot.gpus) == (code, ())


def test_an_old_driver_s_own_reserve_is_no_hidden_process(machine):
    machine.add_gpus(2, memory_v2=NOT_SUPPORTED)
    machine.hold(1, 2 * GIB, kind="hidden")
    assert [gpu.unlisted_bytes for gpu in nvml.snapshot().gpus] == [0, 2 * GIB + 480 * MIB]


def test_links(machine):
    machine.add_gpus(3).link(0, 1, nvlink=True)
    machine.link(1, 2, level=50)
    with nvml.Nvml() as door:
        assert door.links([0, 1, 2]) == {(0, 1): "nvlink", (1, 0): "nvlink", (1, 2): "system", (2, 1): "system"}


def test_live_facts_tell_the_job_from_others(machine):
    machine.add_gpus()
    child = machine.hold(0, GIB)
    machine.hold(0, 2 * GIB, pid=os.getppid())
    machine.hold(0, 3 * GIB, pid=HOST_PID)
    machine.hold(0, 4 * GIB, kind="hidden")
    facts = live_facts("now", os.getpid())
    relations = {holder.pid: (holder.relation, holder.used_bytes // GIB) for holder in of_type(facts, Holder)}
    assert relations == {
        child: ("job", 1),
        os.getppid(): ("outside", 2),
        HOST_PID: ("unknown", 3),
        None: ("unknown", 4),
    }
    assert of_type(facts, Device)[0].used_bytes == 10 * GIB
    assert of_type(facts, Driver)[0].version == (580, 65, 6)
    assert {holder.relation for holder in of_type(live_facts(), Holder)} == {"unknown"}


def test_the_bindings_that_give_false_pids_are_ruled_out():
    floor = re.search(r'"nvidia-ml-py>=([\d.]+)"', (Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert parse_version(floor[1]) > (12, 535, 77)
