"""What a card's place on the bus tells about it while no driver answers for it."""

from probes.bus import PciFunction

VGA_CLASS = "0300"
# With no driver, or with one of these, a card can drive a screen at most.
_SCREEN_DRIVERS = (None, "nouveau", "nova-core", "NovaCore", "radeon")
# Cards that can hold two chips behind one PCI function: Ascend's 310P Duo, under each maker's id, and Kunlun's K200.
_TWO_CHIP_IDS = ("19e5:d500", "20c6:d500", "203f:d500", "20e9:d500", "1d22:3684")


def is_unbound_vga(function: PciFunction) -> bool:
    """Whether it may be a display card that no compute driver has taken."""
    return function.pci_class.startswith(VGA_CLASS) and function.driver in _SCREEN_DRIVERS


def most_devices(pci_id: str | None) -> int:
    """How many devices a card of this id can be."""
    return 2 if pci_id in _TWO_CHIP_IDS else 1
