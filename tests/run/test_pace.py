"""`run` beside real processes that leave the stand-in's GPUs waiting. Each takes half a minute, so all run at once."""

import contextlib
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.fake_nvml import GIB, FakeMachine
from support.launching import GPUWHY, explained, last_record, records, run, running, until

pytestmark = pytest.mark.slow

PRELUDE = f"""\
import os, sys, time; sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
from fake_gpu import allocate; goes_on = lambda: not os.path.exists("stop")
"""
READS = """
    def load_batch():
        time.sleep(0.2)
    allocate(1 << 30, busy={busy})
    while goes_on():
        load_batch()
"""
SLOW_AT_FIRST = """
    def load_batch():
        time.sleep(0.2)
    record = os.path.join(os.environ["GPUWHY_RECORD"], "record.json")
    allocate(1 << 30, busy=60)
    while "slow.input" not in open(record).read():
        load_batch()
    allocate(1 << 30, busy=100)
    while "slow.input" in open(record).read():
        time.sleep(0.2)
"""
ONE_SLOW_RANK = """
    import torch, torch.distributed as dist
    def work(rank):
        dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
        model, flag = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512)), torch.ones(1)
        allocate(1 << 30, busy=5)
        while flag.item():
            model(torch.ones(2048, 512)).sum().backward()
            time.sleep(0.5 * rank)
            flag[0] = goes_on()
            dist.broadcast(flag, 0)
    if __name__ == "__main__":
        torch.multiprocessing.spawn(work, nprocs=2)
"""


def test_each_waste_is_told_once_while_the_job_runs_and_is_kept(nvml_library, tmp_path, framework_python):
    jobs = {
        "healthy": (READS.format(busy=95), 1, sys.executable),
        "slow.input": (READS.format(busy=5), 1, sys.executable),
        "slow.gpu_unused": (READS.format(busy=95), 4, sys.executable),
        "slow.shared": (READS.format(busy=45), 1, sys.executable),
        "slow.throttled": (READS.format(busy=95), 1, sys.executable),
        "slow.straggler": (ONE_SLOW_RANK, 1, framework_python("torch")),
    }
    said, reports = {}, {}
    with contextlib.ExitStack() as stack:
        launched = {}
        for name, (source, gpus, python) in jobs.items():
            folder = tmp_path / name
            folder.mkdir()
            (folder / "job.py").write_text(PRELUDE + textwrap.dedent(source).lstrip("\n"))
            machine = FakeMachine(nvml_library, folder).add_gpus(gpus)
            stack.callback(machine.close)
            if name == "slow.shared":
                machine.hold(0, GIB, busy=55)
            if name == "slow.throttled":
                machine.set(0, clock_reasons=0x88, clock=495)
            variables = machine.variables | {
                "GPUWHY_LOCK_DIR": str(folder / "locks"),
                "GLOO_SOCKET_IFNAME": "lo",
                "OMP_NUM_THREADS": "1",
            }
            options = ("--record", "records", *(("--gpus", "4") if gpus > 1 else ()))
            launched[name] = stack.enter_context(running([python, "job.py"], *options, variables=variables, cwd=folder))

        def has_warned(name):
            found = records(tmp_path / name / "records")
            return found and name in (
                each["id"] for each in json.loads((found[0] / "record.json").read_text())["warnings"]
            )

        until(lambda: all(map(has_warned, list(jobs)[1:])), seconds=200)
        for name, process in launched.items():
            assert process.poll() is None
            (tmp_path / name / "stop").touch()
            said[name] = process.communicate()[1]
            assert process.returncode == 0, said[name]
            reports[name] = explained(*records(tmp_path / name / "records"))

    for name in jobs:
        kept = [each["id"] for each in reports[name]["warnings"] if each["id"].startswith("slow.")]
        assert kept == [name] * (name != "healthy") and said[name].count("warning[slow.") == len(kept), said[name]
        assert not reports[name]["failed"] and all(each["fix"] for each in reports[name]["warnings"])
    assert said["healthy"] == "" and "gpuwhy run --gpus 1 --" in said["slow.gpu_unused"]
    assert reports["slow.input"]["warnings"][0]["where"]["line"] == 4
    where = reports["slow.straggler"]["warnings"][0]["where"]
    assert (where["rank"], where["line"]) == (1, 10)
    words = [*GPUWHY, "explain", "--format", "html", *records(tmp_path / "healthy" / "records")]
    assert re.search(r"running a kernel:</b> (8[5-9]|9[0-5])% of the time", subprocess.check_output(words, text=True))


def test_a_wait_that_was_only_a_start_is_struck_from_the_record(machine, tmp_path):
    machine.add_gpus()
    (tmp_path / "job.py").write_text(PRELUDE + textwrap.dedent(SLOW_AT_FIRST))
    said = run([sys.executable, "job.py"], cwd=tmp_path, timeout=200).stderr
    assert said.index("warning[slow.input]") < said.index("no longer holds") and last_record()["warnings"] == []
