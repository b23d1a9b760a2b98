"""Other systems' labels. A profile is one module: `KEYS`, a pattern for all that it can write, and `labels`."""

from collections.abc import Callable, Iterable

from agent.compat import gfd, gpustack, moai
from agent.errors import UsageError
from agent.inventory.model import Inventory

PROFILES: dict[str, tuple[str, Callable[[Inventory], dict[str, str]]]] = {
    "moai": (moai.KEYS, moai.labels),
    "moai-2026": (moai.KEYS, moai.labels_2026),
    "gfd": (gfd.KEYS, gfd.labels),
    "gpustack": (gpustack.KEYS, gpustack.labels),
}
ANY_KEY = "|".join(dict.fromkeys(keys for keys, _ in PROFILES.values()))


def compat_labels(inventory: Inventory, profiles: Iterable[str]) -> dict[str, str]:
    return {key: value for name in sorted(profiles) for key, value in PROFILES[name][1](inventory).items()}


def check_profiles(profiles: Iterable[str]) -> None:
    """Raises UsageError for two that write one key differently."""
    if {"moai", "moai-2026"} <= set(profiles):
        raise UsageError("--compat moai and moai-2026 write the same keys; choose one")
