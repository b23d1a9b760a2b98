"""Tells whether a device that was read earlier answers now, though its address may have changed."""

from collections.abc import Sequence

from probes import Device


def still_answering(earlier: Sequence[Device], answering: Sequence[Device]) -> set[Device]:
    """Those of `earlier` whose identity answers now.

    When a card goes, the next boot can give the later ones lower addresses. No such renumbering moves a card up into
    another's place, so there the address is believed over an identity that may only follow the driver's order.
    """
    address_now = {identity: device.pci or "" for device in answering if (identity := _identity(device))}
    addresses_then = {device.pci for device in earlier}
    found = set()
    for device in earlier:
        address = address_now.get(_identity(device) or "")
        if address is None:
            continue
        has_moved_up = address in addresses_then and address > (device.pci or "")
        if not has_moved_up:
            found.add(device)
    return found


def _identity(device: Device) -> str | None:
    """The chips of a card share its serial number, so that tells a device only where it has no UUID and no slot."""
    return device.uuid or (None if device.slot else device.serial)
