"""The size tiers: the CPU and RAM that go with one whole accelerator."""

import re
from typing import NamedTuple

from presets.yaml_file import PresetsError, as_mapping, as_text, within

FALLBACK = "fallback"
LOCAL_STORAGE = "100Gi"
MAX_TIER_NAME = 20
# For one device. The creator makes no InstanceType past these.
MAX_CPU = 256
MAX_RAM_GIB = 4096
# A node whose tiers differ has the tier `mixed`, and one with no accelerator has `generic`.
_RESERVED_NAMES = ("mixed", "generic")
_MIB_IN = {"mi": 1, "gi": 1 << 10, "ti": 1 << 20}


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
        Tier(FALLBACK, cpu=4, ram_gib=16),
        Tier("small", cpu=8, ram_gib=32),
        Tier("medium", cpu=8, ram_gib=64),
        Tier("large", cpu=12, ram_gib=128),
        Tier("xlarge", cpu=12, ram_gib=192),
    )
}
GENERIC = Tier("generic", cpu=1, ram_gib=2)  # the unit of a node with no accelerator


def read_tiers(section: object) -> dict[str, Tier]:
    """The `tiers` section of an operator's file."""
    tiers = {}
    for name, entry in as_mapping(section).items():
        with within(name):
            tiers[name] = _read_tier(name, entry)
    return tiers


def _read_tier(name: str, entry: object) -> Tier:
    if len(name) > MAX_TIER_NAME or not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", name):
        raise PresetsError(f"a tier's name starts with a letter, and is at most {MAX_TIER_NAME} of a-z, 0-9 and -")
    if name in _RESERVED_NAMES:
        raise PresetsError("the labels use this word for something else; choose another name")
    fields = as_mapping(entry, ("cpu", "ram"))
    with within("cpu"):
        cpu = _read_cores(as_text(fields.get("cpu")))
    with within("ram"):
        ram_gib = _read_gib(as_text(fields.get("ram")))
    return Tier(str(name), cpu, ram_gib)


def _read_cores(text: str) -> int:
    found = re.fullmatch(r"(?P<number>[0-9]{1,9}(\.[0-9]{1,9})?) ?(?P<milli>m?)", text.lower())
    cores = float(found["number"]) / (1000 if found["milli"] else 1) if found else 0.0
    if not cores.is_integer() or not 1 <= cores <= MAX_CPU:
        raise PresetsError(f"{text[:60]!r} is not a whole number of cores from 1 to {MAX_CPU:,}, such as 32")
    return int(cores)


def _read_gib(text: str) -> int:
    """`224G` and a bare `224` are refused, because Kubernetes reads them as less than 224Gi."""
    found = re.fullmatch(r"(?P<number>[0-9]{1,9}(\.[0-9]{1,9})?) ?(?P<unit>[mgt]i)b?", text.lower())
    gib = float(found["number"]) * _MIB_IN[found["unit"]] / _MIB_IN["gi"] if found else 0.0
    if not gib.is_integer() or not 1 <= gib <= MAX_RAM_GIB:
        raise PresetsError(f"{text[:60]!r} is not a whole number of Gi from 1 to {MAX_RAM_GIB:,}, such as 224Gi")
    return int(gib)
