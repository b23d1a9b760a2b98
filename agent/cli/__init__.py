"""The `accelscout` command. A command's module is imported only when it runs: start-up is most of a scan's cost."""

import sys
from collections.abc import Sequence

from agent.cli.parser import build_parser
from agent.cli.program import run_program


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = build_parser(only=words[0] if words else "")
    return run_program("accelscout", parser.command(words))
