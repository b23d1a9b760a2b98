"""`explain`, `presets` and `size`: the commands that need only the table."""

from argparse import Namespace

import presets as table
from agent.cli.output import print_json, print_table
from agent.cli.program import note
from presets.size import size as size_for
from presets.table import read_pci_id
from presets.tiers import GENERIC
from probes.plugins import declared_plugins
from probes.text import printable


def explain(arguments: Namespace) -> None:
    loaded, pci_id = _load(arguments), arguments.pci_id and read_pci_id(arguments.pci_id)
    meanings = [(name, table.explain(loaded, name, arguments.vendor, pci_id)) for name in arguments.names]
    if arguments.output == "json":
        rows = [
            {"name": name, "vendor": it.vendor, **_sizes(it.family, it.tier), "series": it.series, "why": it.why}
            for name, it in meanings
        ]
        print_json(rows)
    else:
        print("\n\n".join(_story(loaded, name, meaning) for name, meaning in meanings))


def presets(arguments: Namespace) -> None:
    rows = [_sizes(row.id, table.TIERS[row.tier]) | {"anchor": row.anchor} for row in _load(arguments).listed()]
    if arguments.output == "json":
        print_json(rows)
    else:
        print_table(("family", "tier", "cpu", "ram", "anchor, for each device"), [list(row.values()) for row in rows])


def size(arguments: Namespace) -> None:
    tier, remarks = GENERIC, []
    if arguments.family.lower() != GENERIC.name:
        meaning = table.explain(_load(arguments), arguments.family)
        tier = meaning.tier
        remarks = [] if meaning.listed else [f"{meaning.family} is unlisted, so it has the fallback tier"]
    wishes = {name: getattr(arguments, name) for name in ("count", "percent", "cpu", "ram")}
    result = size_for(tier, **wishes, overcommit=not arguments.no_overcommit)
    for remark in (*remarks, *result.capped):
        note(remark)
    if arguments.output == "json":
        print_json({"limits": result.limits._asdict(), "requests": result.requests._asdict()})
    else:
        print_table(("", "cpu", "memory"), [("limits", *result.limits), ("requests", *result.requests)])


def _load(arguments: Namespace) -> table.Presets:
    return table.load_presets(arguments.presets, (vendor for vendor, _ in declared_plugins()))


def _sizes(family: str, tier: table.Tier) -> dict[str, str | None]:
    return {"family": family, "tier": tier.name, "unit_cpu": tier.unit_cpu, "unit_ram": tier.unit_ram}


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
