"""The InstanceTypes that one Node asks for. The node wrote its own annotation, so it is distrusted."""

import re
from typing import Any, NamedTuple

from agent.inventory.model import State
from agent.inventory.summary import BadAnnotation, GroupSummary, summarise
from agent.keys import Keys
from presets.tiers import GENERIC, LOCAL_STORAGE

API_VERSION = "accelscout.io/v1alpha1"
INSTANCE_TYPES = f"/apis/{API_VERSION}/instancetypes"
MAX_CPU, MAX_RAM_GIB, MAX_FAMILIES = 256, 4096, 32


class InstanceType(NamedTuple):
    """Tuples compare field by field, so of two with one name the smaller size comes first."""

    ram_gib: int
    cpu: int
    tier: str
    family: str
    os: str
    arch: str

    @property
    def name(self) -> str:
        return f"{self.family}-{self.os}-{self.arch}"

    @property
    def size(self) -> str:
        return f"{self.cpu} CPU / {self.ram_gib}Gi"

    def manifest(self) -> dict[str, Any]:
        return {
            "apiVersion": API_VERSION,
            "kind": "InstanceType",
            "metadata": {"name": self.name, "labels": {"app.kubernetes.io/managed-by": "accelscout-creator"}},
            "spec": {
                "acceleratable": self.family != GENERIC.name,
                "family": self.family,
                "tier": self.tier,
                "os": self.os,
                "arch": self.arch,
                "unitResources": {"cpu": str(self.cpu), "ram": f"{self.ram_gib}Gi"},
                "localStorage": LOCAL_STORAGE,
            },
        }


def types_for(node: dict[str, Any], keys: Keys) -> frozenset[InstanceType]:
    """Raises BadAnnotation."""
    if (annotation := keys.inventory_of(node)) is None:
        return frozenset()
    summary, labels = summarise(annotation), node.get("labels") or {}
    platform = _platform(labels, "os"), _platform(labels, "arch")
    if len(summary.groups) > MAX_FAMILIES:
        raise BadAnnotation("absurd-size", f"it lists {len(summary.groups)} families")
    if not summary.groups and summary.state == State.READY:
        return frozenset([InstanceType(GENERIC.ram_gib, GENERIC.cpu, GENERIC.name, GENERIC.name, *platform)])
    return frozenset(_type(group, *platform) for group in summary.groups if group.state != State.UNVERIFIED)


def _platform(labels: dict[str, str], part: str) -> str:
    if not re.fullmatch(r"[a-z0-9]{1,20}", value := labels.get(f"kubernetes.io/{part}", "")):
        raise BadAnnotation("invalid-name", f"its label kubernetes.io/{part} is {value!r}")
    return value


def _type(group: GroupSummary, os: str, arch: str) -> InstanceType:
    cpu, ram_gib = int(group.unit_cpu), int(group.unit_ram.removesuffix("Gi"))
    if cpu > MAX_CPU or ram_gib > MAX_RAM_GIB:
        raise BadAnnotation("absurd-size", f"{group.family} asks for {cpu} CPU and {ram_gib}Gi a device")
    return InstanceType(ram_gib, cpu, group.tier, group.family, os, arch)
