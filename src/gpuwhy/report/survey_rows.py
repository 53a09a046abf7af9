"""`explain --jobs` for programs and spreadsheets: one job a line."""

import csv
import io
import json
import re
from collections.abc import Iterator

from gpuwhy.model.survey import Survey
from gpuwhy.report.plain import printable
from gpuwhy.report.survey_wording import error_of

# A spreadsheet set up for another country splits a line at semicolons, quoted or not.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_json(survey: Survey) -> Iterator[str]:
    for job in survey.jobs:
        yield json.dumps({"input": job.input, "job": job.name, **job.report.to_dict()}) + "\n"


def as_csv(survey: Survey) -> str:
    page = io.StringIO()
    table = csv.writer(page, lineterminator="\n")
    table.writerow(("job", "user", "node", "outcome", "cause", "error"))
    for job in survey.jobs:
        cells = job.name, job.labels.user, " ".join(job.labels.nodes), job.report.outcome, job.cause, error_of(job)
        table.writerow([_FORMULA.sub("'", printable(cell)) if cell else "" for cell in cells])
    return page.getvalue()
