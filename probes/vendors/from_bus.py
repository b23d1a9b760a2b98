"""The one probe of every vendor in `bus_models`. A card that is bound to a driver has answered."""

from collections.abc import Sequence

from probes import Cause, Device, Host, PciFunction, ProbeError, Reading
from probes.bus_models import MAKERS, Model

VENDORS = {maker.pci_vendor: vendor for vendor, maker in MAKERS.items()}


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    devices = tuple(_device(host, card) for card in cards if card.driver)
    if not devices:
        raise ProbeError(Cause.NO_DRIVER, "no card is bound to a driver")
    return Reading(devices)


def _device(host: Host, card: PciFunction) -> Device:
    model = _model(host, card)
    return Device(
        vendor=VENDORS[card.vendor],
        name=model.name,
        memory_mib=model.memory_gib and model.memory_gib * 1024,
        pci=card.address,
        pci_id=card.id,
        driver=_driver_version(host, card),
        unread=() if model.name else ("name", "memory_mib"),
    )


def _model(host: Host, card: PciFunction) -> Model:
    model = MAKERS[VENDORS[card.vendor]].models[card.device]
    if not model.by_subsystem:
        return model
    subsystem = host.read_sysfs(f"bus/pci/devices/{card.address}/subsystem_device") or ""
    return model.by_subsystem.get(subsystem.removeprefix("0x"), model)


def _driver_version(host: Host, card: PciFunction) -> str | None:
    if card.driver == "vfio-pci":
        return None  # its version says nothing of the card's software
    return host.read_sysfs(f"bus/pci/devices/{card.address}/driver/module/version")
