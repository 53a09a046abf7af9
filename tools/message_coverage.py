"""Lists a program's fatal GPU messages that no row of the catalogue covers, and the rows whose text is gone from it.

It reads a wheel or a source tree as data, and never imports or runs it. docs/catalogue.md says what is counted.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from program_messages.files import program_name
from program_messages.rows import rows_in
from program_messages.survey import Survey, survey

from gpuwhy.model.errors import InputError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a wheel, or the folder of a source tree")
    parser.add_argument(
        "--rows",
        action="append",
        metavar="PATTERN",
        help="the program's files in knowledge/messages, such as 'pytorch*'; by default, its name and a *",
    )
    return parser


def _report(found: Survey) -> Iterator[str]:
    if found.uncovered:
        yield "Messages that no row covers:"
        yield from (f"  {message.place}: {message.text}" for message in found.uncovered)
    if found.gone:
        yield "Rows whose text is gone:"
        yield from (f"  {row.file}: {' | '.join(row.literals)}" for row in found.gone)
    for path in found.unparsed:
        yield f"Could not be parsed: {path}"
    for title, native in (("Messages in source", False), ("Strings in native libraries", True)):
        if total := sum(message.is_native == native for message in found.messages):
            covered = total - sum(message.is_native == native for message in found.uncovered)
            yield f"{title}: {covered} of {total} covered"
    if not found.messages:
        yield "No fatal GPU message was found"
    if found.rows:
        yield f"Rows: {len(found.rows) - len(found.gone)} of {len(found.rows)} still have their text"
    else:
        yield "Rows: no file of the catalogue has this program's name; give --rows"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        for pattern in options.rows or ():
            if not rows_in([pattern]):
                raise InputError(f"--rows {pattern}: no such file in knowledge/messages")
        found = survey(options.program, rows_in(options.rows or [f"{program_name(options.program)}*"]))
    except InputError as error:
        print(f"message_coverage: {error}", file=sys.stderr)
        return 2
    print("\n".join(_report(found)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
