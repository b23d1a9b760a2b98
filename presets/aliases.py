"""Finds the `names` of the table in a product's name. They match runs of whole words, whatever the spacing."""

from typing import NamedTuple

from presets.spelling import Vendor
from presets.table import Presets

MAX_ALIAS_WORDS = 12


class FoundAlias(NamedTuple):
    family: str
    positions: frozenset[int]  # of the name's words that it covers
    words: str


def best_alias(presets: Presets, vendor: Vendor, name: str) -> FoundAlias | None:
    """The alias that covers the most of the name, or None if there is none or two families tie."""
    words = vendor.words(name)
    found = _aliases_in(words, presets, vendor)
    # `A100 + 80GB` covers all that `A100` does, and more.
    widest = [alias for alias in found if not any(alias.positions < other.positions for other in found)]
    if len({alias.family for alias in widest}) != 1:
        return None
    best = widest[0]
    left_over = [word for position, word in enumerate(words) if position not in best.positions]
    if any(word in vendor.other_cards for word in left_over):
        return None
    return best


def _aliases_in(words: list[str], presets: Presets, vendor: Vendor) -> list[FoundAlias]:
    runs = _runs(words)
    found = []
    for parts, family in presets.aliases.get(vendor.key, {}).items():
        if all(part in runs for part in parts):
            positions = frozenset(position for part in parts for position in runs[part])
            covered = " ".join(words[position] for position in sorted(positions))
            found.append(FoundAlias(family, positions, covered))
    return found


def _runs(words: list[str]) -> dict[str, range]:
    """Each run of neighbouring words, joined, and where it first stands: `80 gb` gives `80`, `80gb` and `gb`."""
    runs: dict[str, range] = {}
    for start in range(len(words)):
        last_end = min(start + MAX_ALIAS_WORDS, len(words))
        for end in range(start + 1, last_end + 1):
            runs.setdefault("".join(words[start:end]), range(start, end))
    return runs
