"""`gpuwhy prove`: rerun a failed job to find the command that fits, the bad value, or the one cause that is left."""

import argparse
import signal
import sys

from gpuwhy.cli.output import add_output_arguments, write_report
from gpuwhy.model.errors import UserError
from gpuwhy.model.units import parse_duration

PROVEN, NOT_PROVEN = 0, 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gpuwhy prove [options] [RECORD | LOG] [-- COMMAND [ARGUMENT ...]]"
    add = parser.add_argument
    add("--budget", type=_budget, default="10m", metavar="TIME", help="for all the runs together (default: 10m)")
    add("--yes", action="store_true", help="rerun the job without asking")
    add("--python", metavar="PATH", help="the interpreter that replays a log's convolution (default: python on PATH)")
    add_output_arguments(parser)
    add(
        "words",
        nargs=argparse.REMAINDER,
        metavar="RECORD | LOG | -- COMMAND",
        help="a record of `gpuwhy run` (default: the latest failure or NaN loss), a log to replay, or the command",
    )
    parser.set_defaults(parser=parser)


def main(options: argparse.Namespace) -> int:
    path = None
    if options.words[:1] not in ([], ["--"]):  # argparse has left the options that follow it unread
        path = options.words[0]
        options.parser.parse_args(options.words[1:], options)
    if options.words[:1] not in ([], ["--"]) or options.words == ["--"]:
        raise UserError("give one record or log, or the command after --, as in `gpuwhy prove -- python train.py`")
    if sys.platform != "linux":
        raise UserError("prove needs Linux (WSL will do); here, `gpuwhy explain` names the test to make by hand")
    from gpuwhy.prove.proof import prove

    options.paths = [path] if path else []
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's cancel also gets what has been learnt
    result = prove(path, options.words[1:], options.budget, options.yes, options.python)
    write_report(result.report, options, headline=result.headline)
    return PROVEN if result.proven else NOT_PROVEN


def _budget(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not 1 <= seconds <= 7 * 86400:
        raise argparse.ArgumentTypeError("must be between 1s and 7d")
    return seconds
