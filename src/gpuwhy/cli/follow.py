"""`gpuwhy explain --follow`: report each new fault of logs that are still being written."""

import argparse
import sys
import threading

from gpuwhy.cli.output import format_of
from gpuwhy.engine.verdict import diagnose
from gpuwhy.logs.growing import open_growing
from gpuwhy.logs.inputs import read_text
from gpuwhy.model.errors import UserError
from gpuwhy.report import json, text

_TICK_SECONDS, _KEPT_BYTES = 0.25, 48 << 10


def main(options: argparse.Namespace) -> int:
    if format_of(options) not in ("text", "json") or options.output:
        raise UserError("--follow prints text or JSON, on standard output")
    is_filling = threading.Event()
    logs = {open_growing(path, is_filling): b"" for path in options.paths or ["-"]}
    told = set()
    while not all(log.has_ended for log in logs):
        for log in logs:
            if data := log.poll().data:
                logs[log] = (logs[log] + data)[-_KEPT_BYTES:]
                report = diagnose(read_text(logs[log].decode(errors="replace"), log.name))
                if report.findings and (kind := (log.name, report.findings[0].cause)) not in told:
                    told.add(kind)
                    is_json = format_of(options) == "json"
                    sys.stdout.write(json.render_each([(log.name, report)]) if is_json else text.render(report))
                    sys.stdout.flush()
        is_filling.wait(_TICK_SECONDS)
        is_filling.clear()
    return 0
