"""Says which run a record is of, for a command that chose the record by itself."""

import time

from gpuwhy.model.units import show_duration
from gpuwhy.record.load import load_record
from gpuwhy.record.store import brief_command, last_success

_DAY, _LONGEST_COMMAND = 86400, 150


def which_run(folder: str) -> str:
    record = load_record(folder)
    command = brief_command(record.command, _LONGEST_COMMAND)
    if record.started is None:
        return f"your latest failure: {command}"
    age = max(time.time() - record.started, 0)
    ago = f"{age / _DAY:.0f} days" if age > 2 * _DAY else show_duration(age)
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.started))
    success = last_success(record.command, record.cwd)
    since = "; it has passed since" if success and (success[1].started or 0) > record.started else ""
    return f"your latest failure, started {started} ({ago} ago{since}): {command}"
