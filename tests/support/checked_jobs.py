"""Many small jobs on real PyTorch under prove's checks, and what gpuwhy makes of each."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path

from gpuwhy import inside
from gpuwhy.engine.verdict import diagnose
from gpuwhy.launch.hook_variables import on_the_path
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.bad_values import ChecksMade
from gpuwhy.record.file_names import INSIDE_FOLDER
from gpuwhy.record.inside_files import inside_facts
from support.hooked_jobs import FAULT

PRELUDE = """\
import math, sys, torch
from collections import OrderedDict
from torch import nn
from torch.nn import functional as F
torch.manual_seed(0)
class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
    def forward(self, x):
        return self.function(x)
def net(**layers):
    return nn.Sequential(OrderedDict(layers))
def train(model, loss_of, steps=6, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(steps):
        loss = loss_of(step)
        if not torch.isfinite(loss):
            raise RuntimeError("stopping")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item().hex())
"""


class CheckedJobs:
    """`sources` are by name. In each, `# here` marks the line to blame."""

    def __init__(self, python, folder, sources, checks, preloaded="torch,torch._dynamo"):
        self.folder = folder
        self.sources = {name: PRELUDE + textwrap.dedent(source) for name, source in sources.items()}
        for name, source in self.sources.items():
            (folder / f"{name}.py").write_text(source)
        (folder / INSIDE_FOLDER).mkdir()
        (folder / "site-packages").mkdir()
        runner = shutil.copy(Path(__file__).with_name("forking_runner.py"), folder / "site-packages")
        variables = {"GPUWHY_HOOK_FAULTS": "1", "OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
        if checks:
            variables |= {**on_the_path({}), inside.FOLDER: str(folder / INSIDE_FOLDER), inside.CHECK: checks}
        words = [python, runner, preloaded, *(f"{name}.py" for name in sources)]
        done = subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0 and FAULT not in done.stderr, done.stderr
        self._pids = {name: int(pid) for name, pid in map(str.split, done.stdout.splitlines())}
        self._looks = inside_facts(str(folder))

    def output(self, name):
        text = (self.folder / f"{name}.log").read_text()
        assert FAULT not in text, text
        return text

    def looks(self, name):
        return [look for look in self._looks if look.seen.pid == self._pids[name] or type(look.seen) is ChecksMade]

    def finding(self, name):
        print(self.output(name)[-3000:], self.looks(name))
        report = diagnose([*read_inputs([str(self.folder / f"{name}.log")]), *self.looks(name)])
        assert report.findings
        print(report.findings[0].summary, *(step.text for step in report.findings[0].fix), sep="\n  > ")
        return report.findings[0]

    def marked_line(self, name):
        return next((at for at, line in enumerate(self.sources[name].splitlines(), 1) if "# here" in line), None)

    def blames_nothing(self, name):
        return not any(INSIDE_FOLDER in Path(each.source).parts for each in self.finding(name).evidence)
