"""Jobs on real PyTorch or JAX, run under the hook on the CPU."""

import os
import shutil
import textwrap
from pathlib import Path

from support.launching import explained, records, run

FAULT = "a fault in the hook"


class Jobs:
    def __init__(self, python, folder):
        self.python, self.folder = python, folder
        # As a library, so that its frames are not taken for the user's.
        library = folder / "site-packages"
        library.mkdir()
        shutil.copy(Path(__file__).with_name("fake_card.py"), library)
        path = os.pathsep.join(filter(None, [str(library), os.environ.get("PYTHONPATH")]))
        self.variables = {"PYTHONPATH": path, "GPUWHY_HOOK_FAULTS": "1", "OMP_NUM_THREADS": "1"}

    def write(self, source, name="train.py"):
        """`import fake_card; fake_card.plug(64)` gives the job a card of 64 MiB."""
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"))
        return self

    def line(self, text, name="train.py"):
        lines = (self.folder / name).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    def run(self, *arguments, options=()):
        words = [self.python, "train.py", *arguments]
        result = run(words, *options, variables=self.variables, cwd=self.folder, timeout=280)
        print(result.stdout[-2000:], result.stderr[-6000:])
        assert FAULT not in result.stderr
        return result

    def report(self, *arguments, options=()):
        self.run(*arguments, options=options)
        return explained(records()[-1])
