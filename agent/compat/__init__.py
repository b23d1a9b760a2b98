"""Other systems' labels. To add a system, write a module with `KEYS` and `labels`, and give it a line in `PROFILES`."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import NamedTuple

from agent.compat import amd, ascend, gfd, gpustack, moai
from agent.errors import UsageError
from agent.inventory.model import Inventory


class Profile(NamedTuple):
    # A regular expression for every key that it can write. The chart's admission policy is rendered from it.
    # Profiles that share one are variants of one system, which give the same keys different values.
    keys: str
    labels: Callable[[Inventory], dict[str, str]]


PROFILES = {
    "moai": Profile(moai.KEYS, moai.labels),
    "moai-2026": Profile(moai.KEYS, moai.labels_2026),
    "gfd": Profile(gfd.KEYS, gfd.labels),
    "gfd-single": Profile(gfd.KEYS, gfd.labels_single),
    "gfd-mixed": Profile(gfd.KEYS, gfd.labels_mixed),
    "gpustack": Profile(gpustack.KEYS, gpustack.labels),
    "amd": Profile(amd.KEYS, amd.labels),
    "ascend": Profile(ascend.KEYS, ascend.labels),
}
ANY_KEY = "|".join(dict.fromkeys(profile.keys for profile in PROFILES.values()))


def key_pattern(profile: str) -> str:
    """Matches the whole of each key that the profile can write, and no key of another system."""
    return PROFILES[profile].keys


def compat_labels(inventory: Inventory, profiles: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name in sorted(profiles):
        labels |= PROFILES[name].labels(inventory)
    return labels


def clashes(profiles: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs among these profiles that write one key differently."""
    pairs = combinations(sorted(set(profiles)), 2)
    return [(one, other) for one, other in pairs if key_pattern(one) == key_pattern(other)]


def check_profiles(profiles: Iterable[str]) -> None:
    """Raises UsageError for two that write one key differently."""
    for one, other in clashes(profiles):
        raise UsageError(f"--compat {one} and {other} write the same keys; choose one")
