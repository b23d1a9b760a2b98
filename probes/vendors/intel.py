"""Intel: Gaudi through `hl-smi`, and Max, Flex and Arc through `xpu-smi`. The two lines share nothing but a name."""

from collections.abc import Sequence
from typing import Any

from probes import Device, Host, PciFunction, ProbeError, Reading, Tool
from probes.errors import unrecognised
from probes.json_output import find_json, shape_of
from probes.table import listed, read_smi
from probes.text import pci_address

HABANA = "1da3"
HL_SMI = Tool("hl-smi", folders=("/opt/habanalabs/bin",), libraries=("/usr/lib/habanalabs",))
XPU_SMI = Tool("xpu-smi", folders=("/usr/bin",), folders_first=True)


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    gpus = {card.address for card in cards if card.vendor != HABANA}
    gaudis = read_smi("intel", host.run(HL_SMI)).devices if len(gpus) < len(cards) else ()
    return Reading(gaudis + (_read_gpus(host, gpus) if gpus else ()))


def _read_gpus(host: Host, addresses: set[str]) -> tuple[Device, ...]:
    # The tool also lists integrated graphics and SR-IOV functions.
    devices = [device for device in parse_list(host.run(XPU_SMI, "discovery", "-j")) if device.pci in addresses]
    details = host.run_each(XPU_SMI, [("discovery", "-d", str(device.slot), "-j") for device in devices])
    for detail in details:
        if isinstance(detail, ProbeError):
            raise detail
    return tuple(device._replace(**parse_detail(str(detail))) for device, detail in zip(devices, details, strict=True))


def parse_list(output: str) -> tuple[Device, ...]:
    with shape_of("`xpu-smi discovery`", output):
        entries = find_json(output)["device_list"] or ()
        return listed((entry["device_id"], _listed_device(entry)) for entry in entries).devices


def _listed_device(entry: dict[str, Any]) -> Device:
    if not (address := pci_address(entry["pci_bdf_address"])):
        raise unrecognised("not a PCI address", entry["pci_bdf_address"])
    slot = str(int(entry["device_id"]))
    return Device("intel", entry["device_name"].strip(), pci=address, uuid=entry.get("uuid"), slot=slot)


def parse_detail(output: str) -> dict[str, Any]:
    with shape_of("`xpu-smi discovery -d`", output):
        detail = find_json(output)
        state = detail.get("device_state")
        return {
            "memory_mib": int(detail["memory_physical_size_byte"]) >> 20,
            "driver": str(detail.get("driver_version") or "") or None,
            "health": "unknown" if not state else "ok" if state == "normal" else "warning",
        }
