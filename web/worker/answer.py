"""What the page asks of gpuwhy. It runs in the browser, beside the wheel."""

import json
import os
import traceback
from collections.abc import Callable, Iterator

from gpuwhy.api import headline_for
from gpuwhy.engine.verdict import diagnose
from gpuwhy.logs.inputs import files_to_read, read_inputs
from gpuwhy.logs.opening import Stream, why_no_text
from gpuwhy.model.errors import InputError, UserError
from gpuwhy.report import html, markdown
from gpuwhy.report.plain import printable


def answer(folder: str, path: str, most_megabytes: int, send: Callable[[str], None]) -> None:
    """Sends, as JSON, the reports, or why the input was refused, or a traceback of ours."""
    os.chdir(folder)
    try:
        for part in _reports("./-" if path == "-" else path, most_megabytes):
            send(json.dumps(part))
    except UserError as error:
        send(json.dumps({"refusal": printable(str(error))}))
    except Exception:
        send(json.dumps({"bug": traceback.format_exc()}))
    finally:
        os.chdir("/")


def _reports(path: str, most_megabytes: int) -> Iterator[dict[str, str]]:
    _check_size(path, most_megabytes)
    facts = read_inputs([path])
    report = diagnose(facts)
    headline = headline_for(facts, report)
    yield {
        "outcome": "finished" if headline else report.outcome,
        "html": html.render(report, headline=headline),
        "unredacted": html.render(report, headline=headline, redact=False),
    }
    yield {"markdown": markdown.render(report, headline=headline)}  # redacting takes time, so it follows


def _check_size(path: str, most_megabytes: int) -> None:
    room = most_megabytes * 1_000_000
    for file in files_to_read(path):
        room -= _text_bytes(file, room)
        if room < 0:
            raise InputError(
                f"{path} holds over {most_megabytes} MB of text, the most that this page reads. Give it the end of the"
                " log (`tail -n 50000 job.log > end.log`; in PowerShell, `Get-Content job.log -Tail 50000 > end.log`),"
                " or fewer files. Installed, gpuwhy reads any size."
            )


def _text_bytes(path: str, enough: int) -> int:
    """Once unpacked. A checkpoint beside the logs counts for nothing, since only its head is ever read."""
    try:
        with open(path, "rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            stream = Stream(file)
            if why_no_text(stream.peek()):
                return 0
            while is_packed and stream.bytes_read <= enough and stream.read(1 << 20):
                pass
            return stream.bytes_read if is_packed else os.path.getsize(path)
    except OSError:
        return 0  # reading it will say why
