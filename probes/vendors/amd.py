"""AMD, through the `amdsmi` binding, else `amd-smi`, else amdgpu's sysfs.

The first two list each partition as a GPU, with repeated or made-up addresses and wrong sizes. So every reader gives
entries, and the bus says which card each belongs to.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from probes import Cause, Device, Host, Partition, PciFunction, ProbeError, Reading, Tool
from probes.json_output import find_json, shape_of
from probes.text import pci_address
from probes.vendors import amd_binding

AMD_SMI = Tool("amd-smi", folders=("/opt/rocm/bin",), libraries=("/opt/rocm/lib",))
MI300A = ("74a0", "74b4")
MI308X = ("74a2", "74b6", "74a8", "74bc")
PARTITIONS = {"dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}
CPX_PARTITIONS = dict.fromkeys(MI300A, 6) | dict.fromkeys(MI308X, 4)  # one for each compute die


class Entry(NamedTuple):
    """A card or a partition of one."""

    address: str | None
    device_id: str | None = None
    name: str | None = None
    memory_mib: int | None = None
    driver: str | None = None
    uuid: str | None = None
    mode: str | None = None


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    failure = None
    for reader in (_from_binding, _from_tool, _from_sysfs):
        try:
            if groups := _by_card(reader(host, cards), cards):
                # Each reader has its own name for a card. One that stands in for a failed reader must not flip it.
                unread = ("name", "memory_mib", "driver", "uuid") if failure else ()
                return Reading(tuple(_device(host, *group)._replace(unread=unread) for group in groups.items()))
        except ProbeError as error:
            if error.cause in (Cause.TIMEOUT, Cause.LIMIT):
                raise
            if error.cause != Cause.NOT_INSTALLED:
                failure = error
    raise failure or ProbeError(Cause.NO_DRIVER, "the amdgpu driver has none of the cards")


def _from_binding(host: Host, cards: Sequence[PciFunction]) -> list[Entry]:
    return [_entry(gpu) for gpu in host.query_library("amdsmi", amd_binding.query)]


def _from_tool(host: Host, cards: Sequence[PciFunction]) -> list[Entry]:
    return parse_static(host.run(AMD_SMI, "static", "--json"))


def _from_sysfs(host: Host, cards: Sequence[PciFunction]) -> list[Entry]:
    entries, driver = [], host.read_sysfs("module/amdgpu/version")
    for card in cards:
        memory = _sysfs_memory(host, card)
        if card.driver == "amdgpu" and (memory is not None or card.device in MI300A):
            entries.append(Entry(card.address, card.device, _attribute(host, card, "product_name"), memory, driver))
    return entries


def parse_static(output: str) -> list[Entry]:
    with shape_of("`amd-smi static`", output):
        document = find_json(output)
        gpus = document if isinstance(document, list) else [document] if "gpu" in document else document["gpu_data"]
        entries = [_entry(gpu) for gpu in gpus if "gpu" in gpu]
        if not any(entry.device_id for entry in entries):
            raise KeyError("asic.device_id")
        return entries


def _entry(gpu: dict[str, Any]) -> Entry:
    def value(*paths: str) -> Any:
        """Any value, or a whole section, can be "N/A"."""
        for path in paths:
            found: Any = gpu
            for key in path.split("."):
                found = found.get(key) if isinstance(found, dict) else None
            if found not in (None, "N/A", ""):
                return found
        return None

    device_id, size = value("asic.device_id"), value("vram.size.value", "vram.vram_size_mb")
    driver = str(value("driver.version", "driver.driver_version") or "")
    return Entry(
        address=pci_address(value("bus.bdf") or ""),
        device_id=device_id and f"{int(device_id, 16) if isinstance(device_id, str) else device_id:04x}",
        name=value("asic.market_name", "board.product_name"),
        memory_mib=size and int(size) << (10 if value("vram.size.unit") == "GB" else 0),
        # With the in-tree driver this is all of /proc/version, without its spaces.
        driver=re.sub(r"^Linuxversion([^(]+).*", r"\1", driver) or None,
        uuid=value("uuid"),
        mode=value("partition.compute_partition", "partition.accelerator_partition"),
    )


def _by_card(entries: list[Entry], cards: Sequence[PciFunction]) -> dict[PciFunction, list[Entry]]:
    """Entries of no card, such as integrated graphics, are dropped."""
    at = {card.address: card for card in cards}
    groups: dict[PciFunction, list[Entry]] = {}
    for entry in entries:
        # From ROCm 6.3 a partition's number is written as the function of its card's address.
        if entry.address and (card := at.get(entry.address) or at.get(f"{entry.address[:-1]}0")):
            groups.setdefault(card, []).append(entry)
    free = [card for card in cards if card not in groups and card.driver == "amdgpu"]
    for entry in entries:
        if not entry.address and (card := next((each for each in free if each.device == entry.device_id), None)):
            groups[card] = [entry]
            free.remove(card)
    return groups


def _device(host: Host, card: PciFunction, entries: list[Entry]) -> Device:
    first = min(entries, key=lambda entry: (entry.address != card.address, entry.device_id is None))
    counts = PARTITIONS | {"cpx": CPX_PARTITIONS.get(card.device, PARTITIONS["cpx"])}
    mode = str(_attribute(host, card, "current_compute_partition") or first.mode or "").lower()
    if not mode and len(entries) > 1:  # the last card can be short of entries, since DRM has only 64 minors
        fitting = [name for name, count in counts.items() if count == len(entries)]
        mode = fitting[-1] if fitting else "cpx"
    memory = max(entry.memory_mib or 0 for entry in entries)
    if mode in counts or not memory:
        memory = _sysfs_memory(host, card) or memory
    partitions = (Partition(mode),) * counts.get(mode, 0)
    return Device("amd", first.name, memory, card.address, first.driver, uuid=first.uuid, partitions=partitions)


def _sysfs_memory(host: Host, card: PciFunction) -> int | None:
    total = _attribute(host, card, "mem_info_vram_total") or ""
    return int(total) >> 20 if re.fullmatch(r"\d{1,20}", total) else None


def _attribute(host: Host, card: PciFunction, name: str) -> str | None:
    return host.read_sysfs(f"bus/pci/devices/{card.address}/{name}") or None
