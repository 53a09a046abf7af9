"""The `gpuwhy` command: picks the subcommand, and imports only that one."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from gpuwhy import __version__
from gpuwhy.model.errors import UserError
from gpuwhy.report.plain import printable

COMMANDS = {
    "explain": "name the cause of a failure from logs, a pasted thread, a folder or a record",
    "run": "launch a job on GPUs that are free, record it, and explain a failure",
    "check": "say whether a GPU job will work in this environment, on this machine, now",
    "prove": "rerun a failed job to find the command that fits, the bad value, or the one cause that is left",
}
USAGE_STATUS = {"run": 125}  # the job's own statuses must stay apart from ours


class _Parser(argparse.ArgumentParser):
    usage_status = 2

    def error(self, message: str) -> NoReturn:
        self.exit(self.usage_status, f"{self.prog}: {printable(message)} (see `{self.prog} --help`)\n")


class _PrintCompletion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, _: argparse.Namespace, shell: Any, __: Any = None) -> NoReturn:
        from gpuwhy.cli.completion import script

        print(script(build_parser(), shell))
        parser.exit()


def build_parser(loaded: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    """The parser, with the options of the commands in `loaded`."""
    parser = _Parser(prog="gpuwhy", description="Tells you why a GPU job failed.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"gpuwhy {__version__}")
    parser.add_argument(
        "--completion", action=_PrintCompletion, choices=("bash", "zsh"), help="print this shell's completion script"
    )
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a log's text, on a terminal or pipe that is not UTF-8
    try:
        try:
            return _dispatch(words)
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 141  # as a shell reports SIGPIPE
    except KeyboardInterrupt:
        return 130


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["explain"]:  # modules and facts hold no garbage, and looking for some takes a tenth of the time
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    parser = build_parser(words[:1])
    if not words:
        parser.print_help(sys.stderr)
        return 2
    options = parser.parse_args(words)
    try:
        return int(options.handler(options))
    except UserError as error:
        print(f"gpuwhy: {printable(str(error))}", file=sys.stderr)
        return USAGE_STATUS.get(options.subcommand, 2)
