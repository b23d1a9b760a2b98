"""The `accelscout` command. A command's module is imported only when it runs: start-up is most of a scan's cost."""

import sys
from collections.abc import Sequence
from importlib import import_module

from agent.cli.parser import build_parser
from agent.cli.program import run_program


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    arguments = build_parser(words[0] if words else None).parse_args(words)
    module, function = arguments.handler
    return run_program("accelscout", lambda: getattr(import_module(f"agent.cli.{module}"), function)(arguments))
