"""The `gpuwhy` command: picks the subcommand, and imports only that one."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpuwhy import __version__
from gpuwhy.errors import UserError

COMMANDS = {
    "explain": "name the cause of a failure from logs, a pasted thread, a folder or a record",
    "run": "launch a job on GPUs that are free, record it, and explain a failure",
    "check": "say whether a GPU job will work in this environment, on this machine, now",
    "prove": "rerun a failed job, one change at a time, until one cause is left",
}
USAGE_STATUS = {"run": 125}  # the job's own statuses must stay apart from ours


class _Parser(argparse.ArgumentParser):
    usage_status = 2

    def error(self, message: str) -> NoReturn:
        self.exit(self.usage_status, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


def build_parser(loaded: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    """The parser, with the options of the commands in `loaded`."""
    parser = _Parser(prog="gpuwhy", description="Tells you why a GPU job failed.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"gpuwhy {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in loaded:
            parser.usage_status = command.usage_status = USAGE_STATUS.get(name, 2)
            module = importlib.import_module(f"gpuwhy.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(handler=module.main)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    options = build_parser(words[:1]).parse_args(words)
    try:
        status: int = options.handler(options)
        sys.stdout.flush()
    except UserError as error:
        print(f"gpuwhy: {error}", file=sys.stderr)
        return USAGE_STATUS.get(options.subcommand, 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 141
    except KeyboardInterrupt:
        return 130
    return status
