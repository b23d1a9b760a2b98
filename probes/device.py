"""The facts that a probe returns.

These are named tuples because importing `dataclasses` would slow the start of every command.
"""

from typing import Any, NamedTuple

from probes.errors import Cause, ProbeError
from probes.text import pci_address, printable

MAX_DEVICES = 1024
MAX_PARTITIONS = 256
MAX_MEMORY_MIB = 1 << 24  # past 16 TiB, a tool has printed bytes or KiB
HEALTHS = ("ok", "warning", "failed", "unknown")


class Partition(NamedTuple):
    """A MIG slice, an AMD partition, a vNPU or an sGPU."""

    profile: str
    id: str | None = None
    in_use: bool = False


class Device(NamedTuple):
    """One whole accelerator as its driver lists it. `None` is unknown. Build it with keywords."""

    vendor: str
    name: str | None = None
    memory_mib: int | None = None
    pci: str | None = None
    driver: str | None = None
    health: str = "unknown"
    uuid: str | None = None
    pci_id: str | None = None  # vendor:device; taken from the bus where the probe leaves it out
    slot: str | None = None  # how the vendor's tool addresses it, where an address is not enough
    virtual: bool = False  # a share of a card, seen from inside a guest
    partitions: tuple[Partition, ...] = ()
    clique: str | None = None
    compute_capability: str | None = None
    cores: int | None = None
    runtime: str | None = None
    unread: tuple[str, ...] = ()  # fields whose optional query failed: they keep their last value


class Reading(NamedTuple):
    """One answer of one probe. `lost` counts devices that the driver lists and cannot reach."""

    devices: tuple[Device, ...]
    lost: int = 0


def reading_to_json(reading: Reading) -> dict[str, Any]:
    return {"devices": [device._asdict() for device in reading.devices], "lost": reading.lost}


def reading_from_json(fields: dict[str, Any]) -> Reading:
    """Every reading passes through here, so nothing later has to distrust a field."""
    if len(fields["devices"]) > MAX_DEVICES:
        raise ProbeError(Cause.LIMIT, f"{len(fields['devices']):,} devices, past the limit of {MAX_DEVICES:,} a node")
    return Reading(tuple(map(device_from_json, fields["devices"])), _number(fields["lost"], MAX_DEVICES) or 0)


def device_from_json(fields: dict[str, Any]) -> Device:
    """Raises ValueError, TypeError, KeyError or AttributeError for a wrong shape. Unknown fields are ignored."""
    texts = ("name", "driver", "uuid", "pci_id", "slot", "clique", "compute_capability", "runtime")
    known: dict[str, Any] = {field: _text(fields.get(field)) for field in texts}
    health, partitions = fields.get("health", "unknown"), fields.get("partitions", ())
    if health not in HEALTHS:
        raise ValueError(f"health is {health!r}, not one of {', '.join(HEALTHS)}")
    if len(partitions) > MAX_PARTITIONS:
        raise ValueError(f"a device has more than {MAX_PARTITIONS} partitions")
    return Device(
        vendor=printable(fields["vendor"], 40),
        memory_mib=_number(fields.get("memory_mib"), MAX_MEMORY_MIB),
        cores=_number(fields.get("cores"), 1 << 24),
        pci=pci_address(fields.get("pci") or ""),
        health=health,
        virtual=bool(fields.get("virtual")),
        partitions=tuple(Partition(printable(name, 50), _text(key), bool(used)) for name, key, used in partitions),
        unread=tuple(field for field in Device._fields if field in fields.get("unread", ())),
        **known,
    )


def _text(value: str | None) -> str | None:
    return None if value is None else printable(value, 200) or None


def _number(value: object, limit: int) -> int | None:
    """Zero is how tools say "unknown"."""
    if value is not None and (type(value) is not int or not 0 <= value <= limit):
        raise ValueError(f"{str(value)[:40]} is not a whole number from 0 to {limit:,}")
    return value or None
