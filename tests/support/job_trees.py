"""Folders of many jobs' logs, as a cluster leaves them, and what `explain --jobs` says of them."""

import contextlib
import csv
import io
import json
import random
import time

from gpuwhy.cli.main import main
from gpuwhy.jobs.survey import survey_of
from gpuwhy.jobs.walk import Tree

WORK = "".join(f"step {step} loss {3 / step:.4f}\n" for step in range(1, 9))
FINISHED = WORK + "Training finished\n"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
GPU_FAULTS = (
    ILLEGAL,
    "RuntimeError: CUDA error: unspecified launch failure",
    "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
    "RuntimeError: CUDA error: uncorrectable ECC error encountered",
)
OUT_OF_MEMORY = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 6.00 GiB. GPU 0 has a total capacity of 79.18 GiB "
    "of which 390.19 MiB is free. Including non-PyTorch memory, this process has 78.79 GiB memory in use. Of the "
    "allocated memory 78.09 GiB is allocated by PyTorch, and 95.96 MiB is reserved by PyTorch but unallocated."
)
SACCT_HEADING = "JobID|JobName|User|State|ExitCode|Start|Elapsed|NodeList|AllocTRES"
FIRST_START = time.mktime((2025, 3, 3, 0, 0, 0, 0, 0, -1))


def raised(error):
    return f'Traceback (most recent call last):\n  File "train.py", line 88, in <module>\n    main()\n{error}\n'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


class Cluster:
    """Each job leaves an output, a file of errors and a row for sacct, ten minutes after the one before."""

    def __init__(self, folder, seed=0):
        self.folder, self.chance, self.rows = folder, random.Random(seed), [SACCT_HEADING]

    def run(self, user, node, error=None, *, opening="", job=None, name="train"):
        job = job or str(500_000 + len(self.rows))
        start = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(FIRST_START + 600 * len(self.rows)))
        ending = "FAILED|1:0" if error else "COMPLETED|0:0"
        self.rows.append(f"{job}|{name}|{user}|{ending}|{start}|01:30:00|{node}|cpu=8,gres/gpu=2")
        output, errors = (WORK, raised(error)) if error else (FINISHED, "")
        write(self.folder / user, {f"{name}-{job}.out": opening + output, f"{name}-{job}.err": errors})
        return job

    def anyone(self):
        return f"u{self.chance.randrange(60):02}"

    def anywhere(self):
        return f"gpu{self.chance.randrange(1, 13):03}"

    def usual_error(self):
        errors = (OUT_OF_MEMORY, "KeyError: 'lr'", "ModuleNotFoundError: No module named 'yaml'", ILLEGAL)
        return self.chance.choices((None, *errors), (80, 10, 5, 4, 1))[0]

    def run_usual(self, count, opening=lambda node: ""):
        for _ in range(count):
            node = self.anywhere()
            self.run(self.anyone(), node, self.usual_error(), opening=opening(node))

    def with_sacct(self):
        return write(self.folder, {"sacct.txt": "\n".join(self.rows) + "\n"})


def with_a_bad_node(folder, opening=lambda node: ""):
    """200 jobs, of which 14 of the 16 on gpu017 meet a GPU fault."""
    cluster = Cluster(folder)
    for turn in range(16):
        cluster.run_usual(11 + turn % 2, opening)
        error = (ILLEGAL, *GPU_FAULTS)[turn % 5] if turn % 8 else None
        cluster.run(f"u{turn:02}", "gpu017", error, opening=opening("gpu017"))
    return cluster


def survey(*folders):
    return survey_of(Tree([str(folder) for folder in folders]))


def printed(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(["explain", "--jobs", *map(str, words)]) == 0
    return output.getvalue()


def rows(folder):
    return {row["job"]: row for row in csv.DictReader(io.StringIO(printed(folder, "--format", "csv")))}


def reports(folder):
    return {each["job"]: each for each in map(json.loads, printed(folder, "--format", "json").splitlines())}
