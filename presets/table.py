"""The family table: the built-in data files, then an operator's own. Both are checked as they load."""

import os
import re
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from presets.spelling import FAMILY_ID, MAX_FAMILY, Vendor, unknown_family
from presets.tiers import FALLBACK, TIERS
from presets.yaml_file import DATA, PresetsError, as_mapping, as_text, as_texts, choices, read_yaml, within

Alias = tuple[str, ...]  # the parts of `A100 + 80GB`, each without its spacing
_LISTS = ("brands", "hints", "vague", "partial", "other_cards", "shared_ids")
_PAIRS = ("rewrites", "series")


class Family(NamedTuple):
    id: str
    tier: str
    anchor: str | None = None  # the published host configuration behind the tier


class Presets:
    """Get one from `load_presets`."""

    def __init__(self) -> None:
        self.vendors: dict[str, Vendor] = {}
        self.families: dict[str, Family] = {}
        self.aliases: dict[str, dict[Alias, str]] = {}  # by vendor
        self.pci_ids: dict[tuple[str, str], str] = {}  # by vendor and id
        self.operators_ids: set[str] = set()

    def vendor(self, key: str) -> Vendor:
        return self.vendors.get(key) or Vendor(key)

    def listed(self) -> list[Family]:
        """Fallback rows only give unlisted hardware one id for all its spellings."""
        return [family for family in self.families.values() if family.tier != FALLBACK]


def load_presets(
    path: str | None = None, plugin_vendors: Iterable[str] = (), only: Container[str] | None = None
) -> Presets:
    """The built-in table, with the file at `path` on top. Raises PresetsError, naming the file, entry and fault.

    A caller that will ask about `only` some vendors can be spared the others.
    """
    presets = Presets()
    for name in sorted(os.listdir(f"{DATA}/vendors")):
        key = name.removesuffix(".yaml")
        if path is None and only is not None and key not in only:
            continue
        document = read_yaml(f"{DATA}/vendors/{name}")
        with within(name):
            presets.vendors[key] = _vendor(key, document)
            _add_families(presets, document["families"])
    for key in plugin_vendors:
        presets.vendors.setdefault(key, Vendor(key))
    if path is not None:
        document = read_yaml(path)
        with within(path):
            presets.operators_ids = _add_families(presets, as_mapping(document, ("families",)).get("families"))
    return presets


def _vendor(key: str, document: dict[str, Any]) -> Vendor:
    as_mapping(document, (*Vendor._fields, "families"))
    lists: dict[str, Any] = {field: tuple(as_texts(document.get(field))) for field in _LISTS}
    pairs: dict[str, Any] = {field: tuple(map(tuple, document.get(field, ()))) for field in _PAIRS}
    decides = document.get("pci_decides") == "true"
    return Vendor(key, document["pci_vendor"], pci_decides=decides, **lists, **pairs)


def _add_families(presets: Presets, entries: Any) -> set[str]:
    """A later file takes a name or id from an earlier one, so that a new built-in row never breaks an operator's."""
    claimed: dict[tuple[str, Alias | str], str] = {}
    with within("families"):
        entries = as_mapping(entries)
    for family, entry in entries.items():
        with within(family):
            vendor = _vendor_of(presets, family)
            fields = (
                {"tier": entry} if isinstance(entry, str) else as_mapping(entry, ("tier", "names", "pci", "anchor"))
            )
            presets.families[family] = _family(family, fields, presets.families.get(family))
            for text in as_texts(fields.get("names")):
                alias = _alias(vendor, text)
                _claim(claimed, (vendor.key, alias), family, f"the name {text!r}")
                presets.aliases.setdefault(vendor.key, {})[alias] = family
            for pci_id in (read_pci_id(text, vendor.pci_vendor) for text in as_texts(fields.get("pci"))):
                _claim(claimed, (vendor.key, pci_id), family, f"the PCI id {pci_id}")
                presets.pci_ids[vendor.key, pci_id] = family
    return {claim for _, claim in claimed if isinstance(claim, str)}


def _vendor_of(presets: Presets, family: str) -> Vendor:
    if len(family) > MAX_FAMILY or not re.fullmatch(FAMILY_ID, family):
        raise PresetsError(f"a family id is <vendor>-<model>, in at most {MAX_FAMILY} of a-z, 0-9 and -")
    if (key := family.partition("-")[0]) not in presets.vendors:
        raise PresetsError(f"unknown vendor {choices(key, presets.vendors)}")
    if family == unknown_family(key):
        raise PresetsError("this id stands for any unidentified card; give yours an id of its own, and its `pci`")
    return presets.vendors[key]


def _family(family: str, fields: dict[str, Any], before: Family | None) -> Family:
    inherits = before and any(fields.values())  # an entry that says nothing was meant to say something
    with within("tier"):
        tier = as_text(fields.get("tier") or (before.tier if before and inherits else None)).lower()
    if tier not in TIERS:
        raise PresetsError(f"unknown tier {choices(tier, TIERS)}")
    anchor = "; ".join(as_texts(fields.get("anchor"))) or None
    return Family(family, tier, anchor or (before.anchor if before and before.tier == tier else None))


def _alias(vendor: Vendor, text: str) -> Alias:
    parts = {"".join(vendor.words(part)) for part in text.split("+", 4)}
    if not all(parts):
        raise PresetsError(f"the name {text[:60]!r} names no model")
    return tuple(sorted(parts))


def read_pci_id(text: str, pci_vendor: str = "") -> str:
    pci_id = text.strip().lower().replace("0x", "")
    pci_id = pci_id if ":" in pci_id else f"{pci_vendor}:{pci_id}"
    if not re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", pci_id):
        raise PresetsError(f"{text[:60]!r} is not a PCI id like 10de:2330")
    return pci_id


def _claim(claimed: dict[tuple[str, Alias | str], str], what: tuple[str, Alias | str], family: str, title: str) -> None:
    if claimed.setdefault(what, family) != family:
        raise PresetsError(f"{title} is ambiguous: {claimed[what]} has it too")
