"""`capture`: saves what the probes read."""

from typing import NamedTuple

from agent.cli.flags import Parser, examples
from agent.cli.program import note
from agent.cli.scan_options import ScanOptions, add_scan
from agent.survey import survey


class Options(NamedTuple):
    scan: ScanOptions
    file: str


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("capture node.json")
    parser.add_argument("file", metavar="FILE")
    add_scan(parser)
    parser.runs(capture, Options)


def capture(options: Options) -> None:
    from probes.capture import save_capture

    snapshot, findings, _ = survey(options.scan.settings(), record=True)
    save_capture(options.file, findings)
    failed = "".join(f"; the {report.vendor} probe failed, and that is in it" for report in snapshot.failures)
    note(f"saved {options.file}{failed}")
