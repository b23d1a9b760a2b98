"""Tenstorrent, through its driver's sysfs. One PCI function is one device, even an n300 with its second chip."""

from collections.abc import Sequence

from probes import Cause, Device, Host, PciFunction, ProbeError, Reading

# Board code (the PCI subsystem id), name, and GiB a function. Neither sysfs nor tt-smi gives the memory.
BOARDS = (
    ("0x0018", "n150", 12),
    ("0x0014", "n300", 24),
    ("0x0035", "galaxy-wormhole", 12),
    ("0x0036", "p100", 28),
    ("0x0043", "p100a", 28),
    ("0x0040", "p150a", 32),
    ("0x0041", "p150b", 32),
    ("0x0042", "p150c", 32),
    ("0x0045", "p300a", 32),
    ("0x0044", "p300b", 32),
    ("0x0046", "p300c", 32),
    ("0x0047", "galaxy-blackhole", 32),
)
NAMES = {code: name for code, name, _ in BOARDS}
MEMORY_MIB = {name: gib * 1024 for _, name, gib in BOARDS}


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    driver, devices = host.read_sysfs("module/tenstorrent/version"), []
    for card in cards:
        folder = f"bus/pci/devices/{card.address}"
        for node in host.list_sysfs(f"{folder}/tenstorrent")[:1]:
            name = host.read_sysfs(f"{folder}/tenstorrent/{node}/tt_card_type")
            unread = () if name else ("name", "memory_mib")  # the firmware answers this read, and can fail it
            if not name or name == "unknown":
                name = NAMES.get(host.read_sysfs(f"{folder}/subsystem_device") or "")
            devices.append(Device("tenstorrent", name, MEMORY_MIB.get(name or ""), card.address, driver, unread=unread))
    if not devices:
        raise ProbeError(Cause.NO_DRIVER, "no card is bound to the tenstorrent driver")
    return Reading(tuple(devices))
