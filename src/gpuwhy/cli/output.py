"""The options that choose a report's format and destination."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from gpuwhy.model.errors import UserError
from gpuwhy.model.findings import Report
from gpuwhy.report.plain import printable

FORMATS = ("text", "json", "markdown", "html")
_BY_SUFFIX = {".json": "json", ".jsonl": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


def add_output_arguments(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--format", choices=formats, help="default: text, or what the name given to -o ends in")
    group.add_argument("-o", "--output", metavar="FILE", type=_writable, help="write the report to this file")
    group.add_argument(
        "--no-redact",
        action="store_true",
        help="keep user names, home paths, hosts, addresses and tokens in Markdown and HTML",
    )


def format_of(options: argparse.Namespace) -> str:
    suffix = os.path.splitext(options.output or "")[1].lower()
    is_table = suffix == ".csv" and getattr(options, "jobs", False)
    return str(options.format or ("csv" if is_table else _BY_SUFFIX.get(suffix, "text")))


def write_report(
    report: Report, options: argparse.Namespace, *, headline: str | None = None, opening: str | None = None
) -> None:
    """`headline` replaces the verdict of a report that has no findings, in the formats for people. `opening` says
    which job it is about."""
    check_destination(options)
    settings = settings_of(options)
    if format_of(options) != "json":
        settings["headline"] = headline
    if format_of(options) == "text" and not options.output:
        from gpuwhy.report.text import height_of

        settings["height"] = height_of(sys.stdout)
    if opening and format_of(options) == "text":
        settings["opening"] = opening
    elif opening and format_of(options) == "json":
        print(f"gpuwhy: {printable(opening)}", file=sys.stderr)
    elif opening:
        report = report._replace(background=report.background._replace(notes=(opening, *report.background.notes)))
    write([_renderer(options).render(report, **settings)], options)


def write_reports(named: Sequence[tuple[str, Report]], options: argparse.Namespace) -> None:
    """The reports of a sweep, each with the name of its input."""
    check_destination(options)
    write([_renderer(options).render_each(named, **settings_of(options))], options)


def _writable(path: str) -> str | None:
    """Refuses now, and not after minutes of probes or reruns."""
    if path == "-":
        return None
    if os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"{path!r} is a folder; name a file")
    if not path or not os.access(path if os.path.exists(path) else os.path.dirname(path) or ".", os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {path!r}: its folder is missing, or it is read-only")
    return path


def _renderer(options: argparse.Namespace) -> ModuleType:
    return importlib.import_module(f"gpuwhy.report.{format_of(options)}")


def check_destination(options: argparse.Namespace) -> None:
    if not (options.output or sys.stdout):
        raise UserError("standard output is closed; give -o FILE")
    inputs = filter(os.path.isfile, getattr(options, "paths", ()))
    if os.path.isfile(options.output or "") and any(os.path.samefile(path, options.output) for path in inputs):
        raise UserError(f"-o {options.output} would overwrite an input; give another name")


def settings_of(options: argparse.Namespace) -> dict[str, Any]:
    if format_of(options) in ("markdown", "html"):
        return {"redact": not options.no_redact}
    if format_of(options) == "json" or options.output:
        return {}
    from gpuwhy.report.text import wants_colour, width_of

    return {"width": width_of(sys.stdout), "colour": wants_colour(sys.stdout)}


def write(parts: Iterable[str], options: argparse.Namespace) -> None:
    try:
        if options.output:
            with open(options.output, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(parts)
            return
        if format_of(options) != "text" and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # a document, whatever the locale
        sys.stdout.writelines(parts)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        if not options.output:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or what is still buffered fails again
        raise UserError(f"cannot write {options.output or 'the report'}: {error.strerror}") from error
