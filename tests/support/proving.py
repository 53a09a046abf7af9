"""Small real programs for `gpuwhy prove` to rerun. Each run leaves a line in a journal."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from support.launching import GPUWHY, records, run

CUDNN_FAILED = "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"
_PRELUDE = f"""\
import json, os, random, signal, subprocess, sys, time
sys.path.append({str(Path(__file__).parent)!r})
from fake_gpu import allocate, await_sample
GIB, env, CUDNN_FAILED = 1 << 30, os.environ, {CUDNN_FAILED!r}
with open("journal", "a+") as journal:
    journal.seek(0)
    turn = len(journal.readlines())
    print(json.dumps(dict(env)), file=journal)
cards = [int(card) for card in env.get("CUDA_VISIBLE_DEVICES", "0,1,2,3").split(",") if card]
def use(*devices, size=GIB):
    for device in devices:
        allocate(size, cards[device])
    await_sample(f'"pid":{{os.getpid()}},')
"""


class Proof:
    def __init__(self, result):
        assert result.returncode in (0, 1) and result.stdout, result.stderr
        self.status, self.progress, self.report = result.returncode, result.stderr, json.loads(result.stdout)
        self.findings = [(finding["cause"], finding["confidence"]) for finding in self.report["findings"]]
        self.command = self.report["working_command"]
        self.ruled_out = {each["cause"] for each in self.report["ruled_out"]}
        print(result.stderr, json.dumps(self.report, indent=1))

    def row(self, change):
        return next(row for row in self.report["experiments"] if change in row["change"])

    @property
    def claims_nothing(self):
        return self.status == 1 and all(confidence == "possible" for _, confidence in self.findings)


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.words = [sys.executable, "train.py"]

    def write(self, source):
        """The source can use env, turn (from 0), cards (the visible ones), use(device), CUDNN_FAILED and GIB."""
        (self.folder / "train.py").write_text(_PRELUDE + textwrap.dedent(source))
        return self

    def record(self, *options, **variables):
        """Runs the job under `gpuwhy run`, and returns its record."""
        run(self.words, *options, variables=variables)
        return records()[-1]

    def call(self, *arguments, **variables):
        words = [*GPUWHY, "prove", *map(str, arguments)]
        return subprocess.run(
            words, env=os.environ | variables, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )

    def prove(self, *arguments, **variables):
        """Proves the latest failure, or what the arguments name."""
        return Proof(self.call("--yes", "--format", "json", *arguments, **variables))

    def prove_command(self, *options, **variables):
        return self.prove(*options, "--", *self.words, **variables)

    @property
    def journal(self):
        """The environment of each run so far."""
        path = self.folder / "journal"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def first_run_with(self, condition):
        return 1 + next(number for number, variables in enumerate(self.journal) if condition(variables))
