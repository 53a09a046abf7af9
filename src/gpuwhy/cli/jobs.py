"""`gpuwhy explain --jobs`: all the jobs under some folders."""

import argparse
import os
import sys
from collections.abc import Iterable

from gpuwhy.cli.output import check_destination, format_of, settings_of, write
from gpuwhy.cli.progress import progress_bar
from gpuwhy.jobs.survey import survey_of
from gpuwhy.jobs.walk import Tree
from gpuwhy.model.errors import UserError
from gpuwhy.model.survey import Survey
from gpuwhy.report.plain import printable


def main(options: argparse.Namespace) -> int:
    if options.each or options.live or options.list or options.follow or options.pid or options.seconds:
        raise UserError("--jobs takes none of --each, --live, --list, --follow and --pid")
    if not options.paths or "-" in options.paths:
        raise UserError("--jobs needs the folders that hold the jobs' logs, such as `--jobs .`")
    check_destination(options)
    with progress_bar("job") as bar:
        tree = Tree(options.paths, bar.count_folder)
        if os.path.isfile(options.output or "") and tree.holds(options.output):
            raise UserError(f"-o {options.output} would overwrite an input; give another name")
        survey = survey_of(tree, bar.show, with_rivals=format_of(options) == "json")
    write(_rendered(survey, options), options)
    if format_of(options) in ("json", "csv"):
        for note in survey.notes:
            print(f"gpuwhy: {printable(note)}", file=sys.stderr)
    return 0


def _rendered(survey: Survey, options: argparse.Namespace) -> Iterable[str]:
    from gpuwhy.report import survey_rows

    chosen, settings = format_of(options), settings_of(options)
    if chosen == "json":
        return survey_rows.as_json(survey)
    if chosen == "csv":
        return [survey_rows.as_csv(survey)]
    if chosen == "text":
        from gpuwhy.report import survey_text, text

        return [survey_text.render(survey, height=None if options.output else text.height_of(sys.stdout), **settings)]
    from gpuwhy.report import html, markdown

    return [(html if chosen == "html" else markdown).render_survey(survey, **settings)]
