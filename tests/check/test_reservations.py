"""`check` beside launches that have reserved GPUs, or wait for them."""

import os
import re
import subprocess

from support.environments import warnings
from support.launching import GPUWHY, run, running

HOLD = ["sh", "-c", "echo; read x"]


def test_reservations_and_the_queue_are_shown(machine, site):
    machine.add_gpus(3)
    check = [*GPUWHY, "check", "--quick", "--python", site.python]
    with running(HOLD, "--gpus", "1") as holder:
        holder.stdout.readline()
        with running(HOLD, "--gpus", "2", "--wait", variables={"CUDA_VISIBLE_DEVICES": "0,1"}) as waiter:
            waiter.stderr.readline()
            text = subprocess.check_output(check, text=True)
            status, report = site.check("--quick")
            hidden = site.check("--quick", CUDA_VISIBLE_DEVICES="2")[1]
    assert re.findall(r"free, (\w+)", text) == ["reserved", "awaited", "idle"]
    assert re.search(rf"reserved +GPU 0 +pid {holder.pid} .*\n +awaited +GPUs 0, 1 +pid {waiter.pid} ", text)
    assert (status, warnings(report), warnings(hidden)) == (0, ["gpu.busy"] * 2, [])


def test_the_job_s_own_reservation_is_no_warning(machine, site):
    machine.add_gpus()
    text = run([*GPUWHY, "check", "--quick", "--python", site.python], "--gpus", "1").stdout
    assert "reserved for this job" in text and "gpu.busy" not in text


def test_looking_makes_no_folder_and_one_that_cannot_be_read_is_unchecked(machine, site):
    machine.add_gpus()
    assert "reservations" not in str(site.check("--quick")) and not os.path.exists(os.environ["GPUWHY_LOCK_DIR"])
    assert "reservations and the queue" in str(site.check("--quick", GPUWHY_LOCK_DIR=os.devnull)[1]["unchecked"])
