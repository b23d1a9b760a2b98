"""The size tiers: the CPU and RAM that go with one whole accelerator."""

from typing import NamedTuple

FALLBACK = "fallback"
LOCAL_STORAGE = "100Gi"


class Tier(NamedTuple):
    name: str
    cpu: int
    ram_gib: int

    @property
    def unit_cpu(self) -> str:
        return str(self.cpu)

    @property
    def unit_ram(self) -> str:
        return f"{self.ram_gib}Gi"


TIERS = {
    tier.name: tier
    for tier in (
        Tier(FALLBACK, 4, 16),
        Tier("small", 8, 32),
        Tier("medium", 8, 64),
        Tier("large", 12, 128),
        Tier("xlarge", 12, 192),
    )
}
GENERIC = Tier("generic", 1, 2)  # the unit of a node with no accelerator
