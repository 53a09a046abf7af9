"""`gpuwhy check`: will a GPU job work in this environment, on this machine, now?"""

import argparse

from gpuwhy.cli.output import add_output_arguments, write_report
from gpuwhy.host.nvml import Nvml
from gpuwhy.units import parse_duration

WORKS, FAILS, UNDECIDED = 0, 1, 3
_LONGEST_SECONDS = 86400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="the job's interpreter (default: the python on PATH)")
    parser.add_argument("--quick", action="store_true", help="only read files: import no framework, and run no work")
    parser.add_argument(
        "--timeout", metavar="TIME", type=_limit, default="2m", help="for each import and each probe (default: 2m)"
    )
    add_output_arguments(parser)


def main(options: argparse.Namespace) -> int:
    with Nvml() as nvml:  # it starts while the rest is imported
        from gpuwhy.causes.ranker import diagnose
        from gpuwhy.causes.readiness.verdicts import REAL_WORK, is_undecided
        from gpuwhy.experiments.check.inspection import check

        facts = check(options.python, options.quick, options.timeout, nvml)
    report = diagnose(facts)
    if report.failed:
        status, headline = FAILS, "a GPU job would fail here"
    elif is_undecided(facts):
        status, headline = UNDECIDED, "could not tell whether a GPU job will work here"
    elif any(entry.what == REAL_WORK for entry in report.unchecked):
        status, headline = WORKS, "nothing was found that would stop a GPU job"
    else:
        status, headline = WORKS, "a GPU job will work here"
    write_report(report, options, headline=headline)
    return status


def _limit(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not 1 <= seconds <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError("must be between 1s and 1d")
    return seconds
