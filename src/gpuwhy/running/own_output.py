"""The warnings in what a running job has printed: to a file, as under nohup or sbatch, or into its record."""

import os
from collections.abc import Sequence

from gpuwhy.engine.verdict import diagnose
from gpuwhy.host import processes
from gpuwhy.host.cpu_time import written_bytes
from gpuwhy.knowledge.waste import FALLBACK, GROWING, NAN
from gpuwhy.logs.inputs import read_inputs, read_text
from gpuwhy.model.errors import InputError
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.units import MIB
from gpuwhy.record.file_ends import last_bytes
from gpuwhy.record.side_logs import RECORD_VARIABLE
from gpuwhy.running.observation import Observation

_LONGEST_TAIL = 16 * MIB


def warnings_in_its_output(seen: Observation) -> list[ReportWarning]:
    streams = {os.path.realpath(f"/proc/{pid}/fd/{each}") for pid in (seen.pid, seen.process.pid) for each in (1, 2)}
    record = (seen.process.variables or {}).get(RECORD_VARIABLE)
    paths = [record] if record else sorted(each for each in streams if os.path.isfile(each) and os.path.getsize(each))
    try:
        warnings = diagnose(read_inputs(paths)).warnings if paths else ()
        found = [each for each in warnings if each.id in (NAN, FALLBACK, GROWING)]
        return _of_this_launch(found, paths, seen.pid) if found and not record else found
    except (InputError, OSError):
        return []


def _of_this_launch(warnings: list[ReportWarning], paths: Sequence[str], pid: int) -> list[ReportWarning]:
    """nohup.out holds earlier launches too. This one's part is at most all that its processes have ever written."""
    if not processes.read(pid, "io"):
        return warnings
    written = sum(map(written_bytes, [pid, *processes.descendants([pid], [os.getpid()])]))
    if written >= min(max(map(os.path.getsize, paths)), _LONGEST_TAIL):
        return warnings
    tails = [(last_bytes(path, written).decode(errors="replace"), path) for path in paths]
    own = {each.id for text, path in tails if text.strip() for each in diagnose(read_text(text, path)).warnings}
    return [each for each in warnings if each.id in own]
