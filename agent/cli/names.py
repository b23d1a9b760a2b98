"""What `explain`, `presets` and `size` share."""

import presets as table
from presets.labels import Labels
from probes.plugins import declared_plugins


def load_table(presets_file: str | None) -> table.Presets:
    return table.load_presets(presets_file, (vendor for vendor, _ in declared_plugins()))


def sizes_of(family: str, tier: table.Tier) -> dict[str, str | None]:
    return {"family": family, "tier": tier.name, "unit_cpu": tier.unit_cpu, "unit_ram": tier.unit_ram}


def as_selector(labels: Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels)
