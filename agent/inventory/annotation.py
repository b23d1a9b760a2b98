"""The inventory annotation: written for consumers, and read back by a restarted agent.

docs/inventory.schema.json is its schema. Fields may be added within a schema number, and never change meaning.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from agent.inventory.model import Group, Inventory, Member, VendorView
from agent.inventory.record import Card, Record, Source, in_order
from agent.inventory.summary import MAX_ANNOTATION, SCHEMA, parse_annotation
from presets.tiers import LOCAL_STORAGE
from probes import Cause, Device
from probes.device import FACTS, MAX_DEVICES, MAX_PARTITIONS, device_from_json
from probes.errors import DAMAGED_DATA

_BLANK = Device("")


def encode(inventory: Inventory) -> str:
    """Compact JSON under 128 KiB, with as much device detail as fits."""
    texts = (json.dumps(document, separators=(",", ":")) for document in _shrinking(inventory))
    return next(text for text in texts if len(text) < MAX_ANNOTATION)


def recover(text: str | None) -> list[Record]:
    """The records in an annotation, or none if it cannot be read."""
    try:
        document = parse_annotation(text or "")
        devices = _devices(document["devices"])
        return [_record(vendor, fields, devices) for vendor, fields in document["vendors"].items()]
    except DAMAGED_DATA:
        return []


def stored_pci_ids(text: str | None) -> dict[str, set[str | None]]:
    """The PCI ids behind each family in an annotation."""
    pci_ids: dict[str, set[str | None]] = {}
    with contextlib.suppress(*DAMAGED_DATA):
        for device in parse_annotation(text or "")["devices"]:
            pci_ids.setdefault(device["family"], set()).add(device.get("pci_id"))
    return pci_ids


def member_json(member: Member) -> dict[str, Any]:
    """The eight fields of the contract always, and the others where they are known."""
    fields = _device_json(member.device)
    return {"vendor": None, "name": None, "family": member.meaning.family, "tier": member.meaning.tier.name} | fields


def _device_json(device: Device) -> dict[str, Any]:
    fields = {}
    for field, fact in FACTS.items():
        value = getattr(device, field)
        if fact.on_node == "always" or (fact.on_node == "if-known" and value != getattr(_BLANK, field)):
            fields[field] = value
    if device.faults or "faults" in fields:
        fields["faults"] = [fault.value for fault in device.faults]
    if device.details:
        fields["details"] = dict(device.details)
    if device.partitions:
        fields["partitions"] = dict(Counter(partition.profile for partition in device.partitions))
    return fields


def _shrinking(inventory: Inventory) -> Iterator[dict[str, Any]]:
    head = {"schema": SCHEMA, "state": inventory.state, "reason": inventory.reason}
    devices, groups = list(map(member_json, inventory.devices)), list(map(_group_json, inventory.groups))
    vendors = {view.record.vendor: _vendor_json(view) for view in inventory.vendors}
    yield head | {"devices": devices, "groups": groups, "vendors": vendors}
    for fields in vendors.values():
        fields.update({key: _folded(fields[key]) for key in ("missing", "excluded") if key in fields})
    yield head | {"detail": "folded", "devices": _folded(devices), "groups": groups, "vendors": vendors}
    yield head | {"detail": "groups", "devices": [], "groups": groups}
    groups.sort(key=lambda group: group["tier"] == "fallback")
    while True:
        groups = groups[: len(groups) * 3 // 4]
        yield head | {"detail": "some-groups", "devices": [], "groups": groups}


def _folded(devices: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Devices that differ only in where they are become one entry with a `count`."""
    placeless = (
        {key: it[key] for key in it if key not in ("uuid", "slot", "serial", "numa_node")} | {"pci": None}
        for it in devices
    )
    return [json.loads(text) | {"count": count} for text, count in Counter(map(json.dumps, placeless)).items()]


def _group_json(group: Group) -> dict[str, Any]:
    meaning = group.meaning
    return {
        "family": meaning.family,
        "vendor": meaning.vendor,
        "state": group.state,
        "tier": meaning.tier.name,
        "count": group.answered,
        "unit_cpu": meaning.tier.unit_cpu,
        "unit_ram": meaning.tier.unit_ram,
        "local_storage": LOCAL_STORAGE,
    }


def _vendor_json(view: VendorView) -> dict[str, Any]:
    record, shown = view.record, {member.device for member in view.members}
    optional = {
        "cause": record.cause,
        "lost": record.lost,
        "cards": dict(record.cards),
        "passthrough": dict(record.passthrough),
        "missing": [_device_json(device) for device in record.missing],
        "excluded": [_device_json(device) for device in record.devices if device not in shown],
    }
    known = {key: value for key, value in optional.items() if value}
    return {"state": view.state, "reason": view.reason, "source": record.source} | known


def _record(vendor: str, fields: dict[str, Any], devices: list[Device]) -> Record:
    source, lost = Source(fields["source"]), fields.get("lost", 0)
    if type(lost) is not int or not 0 <= lost <= MAX_DEVICES:
        raise ValueError("lost is not a count")
    own = [device for device in devices if device.vendor == vendor] + _devices(fields.get("excluded", ()))
    record = Record(
        vendor=vendor,
        source=source,
        cards=tuple(sorted(Card(*card) for card in fields.get("cards", {}).items())),
        devices=in_order(device._replace(vendor=vendor) for device in own),
        missing=in_order(device._replace(vendor=vendor) for device in _devices(fields.get("missing", ()))),
        lost=lost,
        cause=None if source == Source.PROBE else _cause(fields["cause"]),
    )
    if len(record.devices) + len(record.missing) < len(record.cards):
        raise ValueError("a card has no device")
    return record


def _cause(text: str) -> str:
    """A later release may know more causes, and its reading is still good."""
    return text if text in list(Cause) else Cause.TOOL_ERROR.value


def _devices(entries: Iterable[dict[str, Any]]) -> list[Device]:
    devices: list[Device] = []
    for entry in entries:
        counts, copies = entry.get("partitions", {}), entry.get("count", 1)
        if sum(map(abs, counts.values())) > MAX_PARTITIONS or len(devices) + copies > MAX_DEVICES:
            raise ValueError("past the limits")
        partitions = [(profile, None, False) for profile in Counter(counts).elements()]
        devices += [device_from_json(entry | {"partitions": partitions})] * copies
    return devices
