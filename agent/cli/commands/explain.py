"""`explain`: how a product name resolves, and why."""

from typing import NamedTuple

import presets as table
from agent.cli.flags import Parser, add_output, add_presets, examples
from agent.cli.names import load_table, sizes_of
from agent.cli.output import print_json
from presets.table import read_pci_id
from probes.text import printable


class Options(NamedTuple):
    names: list[str]
    vendor: str | None
    pci_id: str | None
    output: str
    presets: str | None


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples(
        "explain 'Tesla T4' nvidia-h100", "explain --vendor amd --pci-id 1002:75a3 'AMD Radeon Graphics'"
    )
    parser.add_argument("names", metavar="NAME", nargs="+", help="a product name or a family id")
    parser.add_argument("--vendor", help="needed where the name does not tell")
    parser.add_argument("--pci-id", metavar="ID", help="the card's PCI id, such as 10de:2330")
    add_output(parser)
    add_presets(parser)
    parser.runs(explain, Options)


def explain(options: Options) -> None:
    loaded, pci_id = load_table(options.presets), options.pci_id and read_pci_id(options.pci_id)
    meanings = [(name, table.explain(loaded, name, options.vendor, pci_id)) for name in options.names]
    if options.output == "json":
        rows = [
            {"name": name, "vendor": it.vendor, **sizes_of(it.family, it.tier), "series": it.series, "why": it.why}
            for name, it in meanings
        ]
        print_json(rows)
    else:
        print("\n\n".join(_story(loaded, name, meaning) for name, meaning in meanings))


def _story(loaded: table.Presets, name: str, meaning: table.Resolution) -> str:
    tier, row = meaning.tier, loaded.families.get(meaning.family)
    facts = {
        "family": meaning.family,
        "tier": f"{tier.name}: {tier.unit_cpu} CPU and {tier.unit_ram} for each device",
        "series": meaning.series,
        "why": meaning.why,
        "anchor": row and row.anchor,
    }
    lines = [printable(name, 200), *(f"  {key:<7} {printable(value, 300)}" for key, value in facts.items() if value)]
    if meaning.identified and not meaning.listed:
        lines += [
            "\nIt is unlisted. To give it a tier, put these lines in a file and pass it as --presets:\n",
            "families:",
            f"  {meaning.family}:",
            "    tier: medium  # by VRAM: small to 16 GiB, medium to 48, large to 96, else xlarge",
        ]
    return "\n".join(lines)
