"""The `accelscout` command. A command's module is imported only when it runs: start-up is most of a scan's cost."""

import sys
from collections.abc import Sequence

from agent.cli.parser import build_parser
from agent.cli.program import run_program


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv

    def parse_and_run() -> None:
        """Parsing is inside the program too, because `--help` prints."""
        command = build_parser(words[0] if words else "").command(words)
        command()

    return run_program("accelscout", parse_and_run)
