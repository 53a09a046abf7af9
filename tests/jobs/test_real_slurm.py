"""The files of a real Slurm, and the output of its own sacct, from the log of completed jobs."""

import getpass
import sys

import pytest
from support.clusters import two_node_slurm
from support.job_trees import rows
from support.launching import until

pytestmark = pytest.mark.slow


def test_split_streams_an_array_and_sacct_in_its_three_forms(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text(f'#!/bin/sh\necho step 1\n{sys.executable} -c "{{0: 1}}[${{SLURM_ARRAY_TASK_ID:-$1}}]"\n')
    with two_node_slurm() as cluster:
        cluster.run("sbatch", "-W", "-w", "n1", script, 0, cwd=tmp_path)
        cluster.run("sbatch", "-W", "-w", "n2", "-o", "%x-%j.out", "-e", "%x-%j.err", script, 7, cwd=tmp_path)
        sacct = "sacct", "-c", "-o", "JobID,JobName,User,State,Start,End,NodeList"
        until(lambda: len(cluster.run(*sacct, "-n").stdout.splitlines()) == 2)
        books = [cluster.run(*sacct, *form).stdout for form in ((), ("-p",), ("-P",))]
        cluster.run("sbatch", "-W", "--array=0-1", script, cwd=tmp_path)
    for text in books:
        (tmp_path / "sacct.txt").write_text(text)
        found = rows(tmp_path)
        assert {job: (row["node"], row["outcome"], row["error"]) for job, row in found.items()} == {
            "1": ("n1", "finished", ""),
            "2": ("n2", "failed", "KeyError: 7"),
            "3_0": ("", "unknown", ""),
            "3_1": ("", "failed", "KeyError: 1"),
        }, text
        assert found["1"]["user"] in (getpass.getuser(), "")  # a long name is cut in the table
