"""The `accelscout` command. A command's module is imported only when it runs: start-up is most of a scan's cost."""

import gc
import sys
from collections.abc import Sequence

from agent.cli.parser import build_parser
from agent.cli.program import run_program


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # What an import makes lives for ever, so searching it for garbage is a waste, now and in each forked child.
    gc.disable()
    parser = build_parser(only=words[0] if words else "")
    gc.freeze()
    gc.enable()
    return run_program("accelscout", parser.command(words))
