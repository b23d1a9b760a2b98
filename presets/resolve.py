"""From a product name and a PCI id to a family and its tier."""

import re
from typing import NamedTuple

from presets.labels import Labels
from presets.spelling import FAMILY_ID, Vendor, any_in, lowered, unknown_family
from presets.table import Family, Presets
from presets.tiers import FALLBACK, Tier
from presets.yaml_file import PresetsError, choices

MAX_ALIAS_WORDS = 12


class Resolution(NamedTuple):
    vendor: str
    family: str
    tier: Tier
    series: str | None
    why: str
    whole: bool = True  # not a laptop part, a vGPU profile or a vNPU
    labels: Labels = ()  # those that the operator's file gives the family

    @property
    def listed(self) -> bool:
        return self.tier.name != FALLBACK

    @property
    def identified(self) -> bool:
        return self.family != unknown_family(self.vendor)


def resolve(
    presets: Presets, vendor: str, name: str | None, pci_id: str | None = None, virtual: bool = False
) -> Resolution:
    """Never fails: what no row lists gets an id of its own and the fallback tier."""
    rules, name = presets.vendor(vendor), name or ""
    if virtual and not any_in(rules.partial, name):
        name = f"{name} vgpu"
    if partial := virtual or any_in(rules.partial, name):
        family, why, series = rules.slug(name), "a laptop part or a share of a card is not the whole card", None
    else:
        family, why = _whole_card(presets, rules, name, pci_id)
        series = rules.series_of((pci_id or "") if family == unknown_family(vendor) else family)
    row = presets.families.get(family) or Family(family, FALLBACK)
    return Resolution(vendor, family, presets.tiers[row.tier], series, why, not partial, row.labels)


def explain(presets: Presets, name: str, vendor: str | None = None, pci_id: str | None = None) -> Resolution:
    """Resolves a product name or family id that a person typed. Raises PresetsError if no vendor fits."""
    key = vendor.strip().lower() if vendor else _guess_vendor(presets, name)
    if key not in presets.vendors:
        raise PresetsError(f"unknown vendor {choices(key, presets.vendors)}")
    if (row := presets.families.get(lowered(name))) and row.id.startswith(f"{key}-"):
        series = presets.vendor(key).series_of(row.id)
        return Resolution(key, row.id, presets.tiers[row.tier], series, "it is a family id", labels=row.labels)
    return resolve(presets, key, name, pci_id)


def _whole_card(presets: Presets, vendor: Vendor, name: str, pci_id: str | None) -> tuple[str, str]:
    if in_name := re.search(r"\b0x([0-9a-f]{4})\b", lowered(name)):  # what tools print for a card they cannot name
        pci_id = pci_id or f"{vendor.pci_vendor}:{in_name[1]}"
    by_id = presets.pci_ids.get((vendor.key, pci_id or ""))
    trusted = pci_id in presets.operators_ids or (vendor.pci_decides and pci_id not in vendor.shared_ids)
    if by_id and trusted:
        return by_id, f"PCI id {pci_id} decides"
    slug, words = vendor.slug(name), vendor.words(name)
    if slug in presets.families:
        return slug, "the name spells this family"
    if by_name := _match(presets, vendor, words):
        return by_name
    if by_id and (not words or in_name or vendor.pci_decides or any_in(vendor.vague, name)):
        return by_id, f"the name says too little, and PCI id {pci_id} is known"
    return slug, "no family lists this name" if words else "there is no model name and no known PCI id"


def _match(presets: Presets, vendor: Vendor, words: list[str]) -> tuple[str, str] | None:
    """The one family whose alias covers the most. Aliases match runs of whole words, whatever the spacing."""
    runs = {
        "".join(words[start:end]): range(start, end)
        for start in reversed(range(len(words)))
        for end in range(start + 1, min(start + MAX_ALIAS_WORDS, len(words)) + 1)
    }
    covered = [
        ({index for part in alias for index in runs[part]}, family)
        for alias, family in presets.aliases.get(vendor.key, {}).items()
        if all(part in runs for part in alias)
    ]
    other_card = {index for index, word in enumerate(words) if word in vendor.other_cards}
    best = [(span, family) for span, family in covered if not any(span < other for other, _ in covered)]
    if len({family for _, family in best}) != 1 or not other_card <= best[0][0]:
        return None
    span, family = best[0]
    return family, f"the name has {' '.join(words[index] for index in sorted(span))!r}"


def _guess_vendor(presets: Presets, name: str) -> str:
    vendors, words = list(presets.vendors.values()), re.findall(r"[a-z]+", lowered(name))
    named = [vendor for vendor in vendors if vendor.key in words]
    hinted = named or [vendor for vendor in vendors if any_in(vendor.hints, name)]
    found = hinted or [vendor for vendor in vendors if _match(presets, vendor, vendor.words(name))]
    if len(found) == 1:
        return found[0].key
    if not found and re.fullmatch(FAMILY_ID, name):
        return name.partition("-")[0]
    raise PresetsError(f"cannot tell the vendor of {name[:60]!r}: give --vendor, or a family id such as nvidia-h100")
