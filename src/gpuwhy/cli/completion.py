"""Shell completion, made from the parser."""

import argparse

import shtab

_PATH_WORDS = ("PATH", "FILE", "DIR", "RECORD")


def script(parser: argparse.ArgumentParser, shell: str) -> str:
    _mark_paths(parser)
    return str(shtab.complete(parser, shell))


def _mark_paths(parser: argparse.ArgumentParser) -> None:
    """Done here, so that no command pays for importing shtab."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _mark_paths(command)
        elif not action.choices and (not action.option_strings or action.metavar in _PATH_WORDS):
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
