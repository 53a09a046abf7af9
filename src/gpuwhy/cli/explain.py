"""`gpuwhy explain`: name the cause of a failure from whatever the user has."""

import argparse
import os
import signal
import stat
import sys
from collections.abc import Sequence

from gpuwhy.api import headline_for
from gpuwhy.cli.output import FORMATS, add_output_arguments, write_report, write_reports
from gpuwhy.cli.progress import progress_bar
from gpuwhy.engine.verdict import diagnose
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.errors import InputError, UserError
from gpuwhy.model.facts import Fact
from gpuwhy.model.findings import Background
from gpuwhy.model.units import parse_duration
from gpuwhy.report.plain import printable

_SHORTEST_LOOK_SECONDS, _LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 2, 20, 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="logs, folders or records of one job; - for standard input. Without any: your latest failure under `run`",
    )
    parser.add_argument("--each", action="store_true", help="treat each path as a job of its own, and group by cause")
    parser.add_argument(
        "--jobs", action="store_true", help="find all the jobs under these folders, and say what their failures share"
    )
    parser.add_argument(
        "--follow", action="store_true", help="keep reading files that grow, or a pipe, and report each new fault"
    )
    parser.add_argument("--live", action="store_true", help="add this machine's GPUs as they are now")
    parser.add_argument("--list", action="store_true", help="list your recent runs")
    parser.add_argument(
        "--pid", type=_pid, help="look at this running job and its children: is it working, slow or hung?"
    )
    parser.add_argument(
        "--for", dest="seconds", type=_look_seconds, metavar="TIME", help="how long --pid watches (default: 20s)"
    )
    add_output_arguments(parser, (*FORMATS, "csv"))


def main(options: argparse.Namespace) -> int:
    if options.jobs:
        from gpuwhy.cli import jobs

        return jobs.main(options)
    if options.format == "csv":
        raise UserError("--format csv is a table of jobs, and needs --jobs")
    if options.follow:
        from gpuwhy.cli import follow

        return follow.main(options)
    if options.pid or options.seconds:
        return _explain_running(options)
    if options.list:
        return _list_runs(options)
    paths, opening = (options.paths or ["-"], None) if options.paths or _is_piped() else _latest_failure()
    live = _live_facts() if options.live else []
    if not options.each:
        facts = _read(paths) + live
        report = diagnose(facts)
        write_report(report, options, headline=headline_for(facts, report), opening=opening)
        return 0
    if len(paths) == 1 and os.path.isdir(paths[0]):
        print(
            f"gpuwhy: a folder is one job; for each file in it, give {printable(paths[0].rstrip('/'))}/*",
            file=sys.stderr,
        )
    reports, status = [], 0
    for path in paths:  # one empty log must not cost the rest of the sweep
        try:
            reports.append((path, diagnose(_read([path]) + live)))
        except InputError as error:
            print(f"gpuwhy: {printable(str(error))}", file=sys.stderr)
            status = 2
    if reports:
        write_reports(reports, options)
    return status


def _pid(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 1 << 31):
        raise argparse.ArgumentTypeError(f"{text!r} is not the number of a process")
    return int(text)


def _look_seconds(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration, such as 45s or 5m") from None
    if not _SHORTEST_LOOK_SECONDS <= seconds <= _LONGEST_LOOK_SECONDS:
        raise argparse.ArgumentTypeError(f"give between {_SHORTEST_LOOK_SECONDS}s and {_LONGEST_LOOK_SECONDS // 60}m")
    return seconds


def _explain_running(options: argparse.Namespace) -> int:
    if not options.pid:
        raise UserError("--for needs --pid PID")
    if options.paths or options.each or options.live or options.list:
        raise UserError("--pid takes no path, and none of --each, --live and --list")
    from tqdm import tqdm

    from gpuwhy.running.answer import answer
    from gpuwhy.running.observation import observe

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that py-spy is ended too
    seconds, shape = options.seconds or _LOOK_SECONDS, "{desc} {bar:30} {n:.0f} of {total:.0f} s"
    with tqdm(total=seconds, desc=f"watching pid {options.pid}", bar_format=shape, leave=False, disable=None) as bar:
        seen = observe(options.pid, seconds, lambda passed: bar.update(passed - bar.n))
    report, headline = answer(seen)
    write_report(report, options, headline=headline)
    return 0


def _read(paths: Sequence[str]) -> list[Fact]:
    with progress_bar("file") as bar:
        return read_inputs(paths, bar.show)


def _is_piped() -> bool:
    """A terminal or /dev/null is not input."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _latest_failure() -> tuple[list[str], str]:
    """Its record, and the words that say which run that was."""
    from gpuwhy.record.reopened import which_run
    from gpuwhy.record.store import latest_failure

    folder = str(latest_failure())
    return [folder], which_run(folder)


def _list_runs(options: argparse.Namespace) -> int:
    from gpuwhy.record.store import recent_runs

    if options.paths or options.each or options.live or options.format or options.output:
        raise UserError("--list takes no path and no other option")
    table = recent_runs()
    rows = [[printable(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if table.rows else [["no runs are recorded; start one with `gpuwhy run -- CMD`"]]:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip())
    return 0


def _live_facts() -> list[Fact]:
    from gpuwhy.host.live import live_facts
    from gpuwhy.report.live_table import present_state

    facts = live_facts("now")
    note = "this machine's state is as seen now, not as it was when the job failed"
    return [*facts, Background(notes=(note,), tables=present_state(facts))]
