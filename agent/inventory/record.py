"""What is known of one vendor's hardware after a scan. It holds facts only: no family, tier or state."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from probes import Cause, Device, Fault, Partition, PciFunction, Reading
from probes.finding import Finding


class Source(StrEnum):
    PROBE = "probe"
    LAST_GOOD = "last-good"
    BUS = "bus"


class Card(NamedTuple):
    address: str
    pci_id: str


class Record(NamedTuple):
    vendor: str
    source: Source
    cards: tuple[Card, ...] = ()
    devices: tuple[Device, ...] = ()
    missing: tuple[Device, ...] = ()  # on the bus and not in the driver
    lost: int = 0  # in the driver and unreachable, beyond the missing ones
    cause: str | None = None  # why the source is not the probe
    passthrough: tuple[Card, ...] = ()


def assess(finding: Finding, previous: Record | None, bus: Sequence[PciFunction], confirmed: bool) -> Record:
    """The vendor's new record. A failure that is not yet `confirmed` by a second one changes nothing."""
    cards = _cards(finding.cards)
    if finding.probe.broken and previous:  # it cannot say which cards are its own
        cards = tuple(card for card in _cards(bus) if card in previous.cards)
    good = previous if previous and previous.source != Source.BUS else None
    if finding.reading:
        record = _read(finding.vendor, finding.reading, cards, good)
    elif not finding.error:
        record = Record(finding.vendor, Source.PROBE)
    elif good and _still_holds(good, cards, finding.error.cause):
        record = good._replace(source=Source.LAST_GOOD, cause=finding.error.cause.value) if confirmed else good
    else:
        devices = tuple(Device(finding.vendor, pci=card.address, pci_id=card.pci_id) for card in cards)
        record = Record(finding.vendor, Source.BUS, cards, devices, cause=finding.error.cause.value)
    return record._replace(passthrough=_cards(finding.passthrough))


def in_order(devices: Iterable[Device]) -> tuple[Device, ...]:
    """By address, never by the order in which a tool listed them."""
    return tuple(sorted(devices, key=lambda it: (it.pci or "", (it.slot or "").zfill(20), it.uuid or "", repr(it))))


def _cards(functions: Iterable[PciFunction]) -> tuple[Card, ...]:
    return tuple(sorted(Card(function.address, function.id) for function in functions))


def _still_holds(good: Record, cards: tuple[Card, ...], cause: Cause) -> bool:
    if cards:
        return good.cards == cards or cause == Cause.LIMIT
    return not good.cards and any(not device.pci for device in good.devices)


def _read(vendor: str, reading: Reading, cards: tuple[Card, ...], good: Record | None) -> Record:
    before = (*good.missing, *good.devices) if good else ()
    known = {_identity(device): device for device in before}
    devices = in_order(_completed(device, known.get(_identity(device))) for device in reading.devices)
    claimed, addresses = {device.pci for device in devices}, {card.address for card in cards}
    # A device with no address on this bus is still one of its cards; which one, nothing tells.
    unplaced = sum(device.pci not in addresses for device in devices)
    unclaimed = [card for card in cards if card.address not in claimed][unplaced:]
    alike: dict[object, Device] = {device.pci_id: device for device in devices}
    alike |= {(device.pci, device.pci_id): device for device in before if device.name}
    missing = tuple(_missing(vendor, card, alike.get(card) or alike.get(card.pci_id)) for card in unclaimed)
    return Record(vendor, Source.PROBE, cards, devices, missing, max(0, reading.lost - len(missing)))


def _identity(device: Device) -> object:
    return device.pci, device.pci_id, device.slot, None if device.pci or device.slot else device.uuid


def _completed(device: Device, before: Device | None) -> Device:
    """Fields whose optional query failed keep their last value. Which partition is in use is no fact for a Node."""
    kept = {field: value for field in device.unread if (value := getattr(before, field, None)) is not None}
    device = device._replace(**kept)
    return device._replace(
        unread=(), busy=False, partitions=tuple(sorted(Partition(each.profile) for each in device.partitions))
    )


def _missing(vendor: str, card: Card, like: Device | None) -> Device:
    """Named after its own last reading or a sibling with its id, so that it keeps its family."""
    facts = {field: getattr(like, field) for field in ("name", "memory_mib", "driver", "virtual")} if like else {}
    return Device(vendor, pci=card.address, pci_id=card.pci_id, **facts).with_faults(Fault.NOT_IN_DRIVER)
