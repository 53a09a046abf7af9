"""The options that choose a report's format and destination."""

import argparse
import json

from gpuwhy.findings import Report


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text")


def write_report(report: Report, options: argparse.Namespace) -> None:
    print(json.dumps(report.to_dict(), indent=1))
