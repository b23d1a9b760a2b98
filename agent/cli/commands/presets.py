"""`presets`: the families and their tiers."""

from typing import NamedTuple

import presets as table
from agent.cli.flags import Parser, add_output, add_presets, examples
from agent.cli.names import load_table, sizes_of
from agent.cli.output import print_json, print_table


class Options(NamedTuple):
    output: str
    presets: str | None


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("presets -o json")
    add_output(parser)
    add_presets(parser)
    parser.runs(presets, Options)


def presets(options: Options) -> None:
    rows = [
        sizes_of(row.id, table.TIERS[row.tier]) | {"anchor": row.anchor} for row in load_table(options.presets).listed()
    ]
    if options.output == "json":
        print_json(rows)
    else:
        print_table(("family", "tier", "cpu", "ram", "anchor, for each device"), [list(row.values()) for row in rows])
