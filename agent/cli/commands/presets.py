"""`presets`: the families and their tiers."""

from typing import NamedTuple

from agent.cli.flags import Parser, add_output, add_presets, examples
from agent.cli.names import as_selector, load_table, sizes_of
from agent.cli.output import print_json, print_table
from presets.table import Family
from presets.tiers import FALLBACK, Tier

_TITLES = ("family", "tier", "cpu", "ram", "labels", "anchor, for each device")


class Options(NamedTuple):
    output: str
    presets: str | None


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("presets -o json")
    add_output(parser)
    add_presets(parser)
    parser.runs(presets, Options)


def presets(options: Options) -> None:
    table = load_table(options.presets)
    families = [family for family in table.families.values() if family.tier != FALLBACK or family.labels]
    if options.output == "json":
        print_json([_as_json(family, table.tiers[family.tier]) for family in families])
    else:
        print_table(_TITLES, [_as_row(family, table.tiers[family.tier]) for family in families])


def _as_json(family: Family, tier: Tier) -> dict[str, object]:
    return {**sizes_of(family.id, tier), "anchor": family.anchor, "labels": dict(family.labels)}


def _as_row(family: Family, tier: Tier) -> tuple[str | None, ...]:
    return family.id, tier.name, tier.unit_cpu, tier.unit_ram, as_selector(family.labels), family.anchor
