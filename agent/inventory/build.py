"""Builds the inventory: names each device, hides those that are none, and gives each vendor its state."""

from collections.abc import Iterable, Sequence

from agent.inventory.exclude import is_excluded
from agent.inventory.model import Group, Inventory, Member, State, VendorView
from agent.inventory.reasons import vendor_state
from agent.inventory.record import Card, Record, Source
from presets import Presets, Resolution, resolve
from presets.vnpu import can_split
from probes import Device
from probes.cards import most_devices


def build_inventory(
    records: Iterable[Record], presets: Presets, excludes: Sequence[str] = (), expected: int | None = None
) -> Inventory:
    records = sorted((record for record in records if not record.is_empty), key=lambda record: record.vendor)
    lens = _Lens(presets, excludes)
    answering_ids = {
        device.pci_id
        for record in records
        if record.source != Source.BUS
        for device in record.devices
        if lens.shows(device)
    }
    views = [_view(record, lens, answering_ids) for record in records]

    found = sum(_devices_found(view, lens) for view in views)
    too_few = f"too-few ({found} of {expected})" if expected and found < expected else None
    if too_few and len(views) == 1:  # with several vendors, nothing tells whose cards they are
        reason = ", ".join(filter(None, (too_few, views[0].reason)))
        views = [views[0]._replace(state=State.DEGRADED, reason=reason)]

    groups = tuple(group for view in views for group in _groups(view))
    return Inventory(tuple(views), groups, expected, too_few)


class _Lens:
    """The presets and the excludes. A node's devices are mostly alike, so each model is resolved once."""

    def __init__(self, presets: Presets, excludes: Sequence[str]) -> None:
        self._presets = presets
        self._excludes = excludes
        self._meanings: dict[object, Resolution] = {}

    def meaning(self, device: Device) -> Resolution:
        model = device.vendor, device.name, device.pci_id, device.virtual, device.revision
        if model not in self._meanings:
            self._meanings[model] = resolve(self._presets, *model)
        return self._meanings[model]

    def shows(self, device: Device) -> bool:
        return not is_excluded(self._excludes, self.meaning(device).family, device.pci_id, device.pci)

    def member(self, device: Device, missing: bool, verified: bool) -> Member:
        return Member(
            device=device,
            meaning=self.meaning(device),
            missing=missing,
            vnpu_capable=not device.refuses_split and can_split(self._presets, device.vendor, device.name or ""),
            usable=verified and device.health != "failed" and not device.split,
        )


def _view(record: Record, lens: _Lens, answering_ids: set[str | None]) -> VendorView:
    def is_display_card(device: Device) -> bool:
        """One that the compute driver has never bound, beside cards that answer."""
        if device.pci not in record.unbound_vga or device.name or lens.meaning(device).listed:
            return False
        return bool(answering_ids) and device.pci_id not in answering_ids

    def members(devices: Iterable[Device], missing: bool) -> tuple[Member, ...]:
        shown = (device for device in devices if lens.shows(device) and not is_display_card(device))
        return tuple(lens.member(device, missing, verified=record.source != Source.BUS) for device in shown)

    here = members(record.devices, missing=False) + members(record.missing, missing=True)
    vanished = members((entry.device for entry in record.vanished), missing=True)
    state, reason = vendor_state(record, here, vanished)
    return VendorView(record, here, state, reason, vanished)


def _devices_found(view: VendorView, lens: _Lens) -> int:
    """Counted, missing or passed through. A card that no probe has read may be two, and gets the benefit of doubt."""

    def as_device(card: Card) -> Device:
        return Device(view.record.vendor, pci=card.address, pci_id=card.pci_id)

    apart = filter(lens.shows, map(as_device, (*view.record.passthrough, *view.record.guests)))
    found = sum(most_devices(device.pci_id) for device in apart)
    for member in view.members:
        was_read = member.device.name or member.device.slot
        found += 1 if was_read else most_devices(member.device.pci_id)
    return found


def _groups(view: VendorView) -> list[Group]:
    # A dead card of unknown model is no evidence that the node has become mixed.
    telling = [member for member in view.members if member.meaning.identified or not member.missing]
    families: dict[str, list[Member]] = {}
    for member in telling or view.members:
        families.setdefault(member.meaning.family, []).append(member)
    # Consumers must see that a family comes from PCI ids alone, whatever else is wrong.
    state = State.UNVERIFIED if view.record.source == Source.BUS else view.state
    return [Group(members[0].meaning, state, tuple(members)) for _, members in sorted(families.items())]
