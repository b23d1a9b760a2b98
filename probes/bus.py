"""The PCI bus, as sysfs shows it. Reading it needs no driver and no privilege, and wakes no device."""

import os
from collections.abc import Iterable
from typing import NamedTuple

PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub", "gim")  # gim is AMD's driver for a host of virtual machines
Wanted = dict[str, tuple[str, ...]]  # prefixes of device ids, by vendor id


class PciFunction(NamedTuple):
    """Ids are lower-case hex. `parent` is the physical function's address, for an SR-IOV virtual function."""

    address: str
    vendor: str
    device: str
    pci_class: str
    driver: str | None = None
    parent: str | None = None

    @property
    def id(self) -> str:
        return f"{self.vendor}:{self.device}"

    @property
    def passed_through(self) -> bool:
        """Vendor variants of vfio-pci, such as nvgrace_gpu_vfio_pci, count too."""
        return self.driver in PASSTHROUGH_DRIVERS or "vfio" in (self.driver or "")


class PciMatch(NamedTuple):
    """Which functions are a vendor's accelerators. Ids and classes match by prefix; an empty list matches all."""

    vendor: str
    classes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    not_devices: tuple[str, ...] = ()
    drivers: tuple[str, ...] = ()
    uses_vfio: bool = False  # vfio-pci is these cards' own driver, so it is no sign that they are passed through

    def accepts(self, function: PciFunction) -> bool:
        return (
            function.vendor == self.vendor
            and function.pci_class.startswith(self.classes or "")
            and function.device.startswith(self.devices or "")
            and not function.device.startswith(self.not_devices)
            and (not self.drivers or function.driver in self.drivers)
        )


class BusError(Exception):
    """The bus cannot be read, which is no evidence that it is empty."""


def read_bus(sysfs: str, wanted: Wanted | None = None) -> tuple[PciFunction, ...]:
    """The functions that are `wanted`, or all, by address."""
    functions = (_read_function(sysfs, address, wanted) for address in sorted(_entries(sysfs)))
    return tuple(function for function in functions if function)


def bus_signature(sysfs: str, watched: Iterable[str]) -> object:
    """Changes when any function comes or goes, or a watched one changes id or driver. Cheap enough to poll."""
    return _entries(sysfs), [_read_binding(sysfs, address) for address in watched]


def _entries(sysfs: str) -> list[str]:
    try:
        return os.listdir(f"{sysfs}/bus/pci/devices")
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.isdir(f"{sysfs}/bus"):
            return []  # a kernel with no PCI support
        raise BusError(f"cannot read the PCI bus under {sysfs}: {error.strerror}") from error


def _read_function(sysfs: str, address: str, wanted: Wanted | None) -> PciFunction | None:
    folder = f"{sysfs}/bus/pci/devices/{address}"
    try:
        vendor = _read_id(f"{folder}/vendor")
        if wanted is not None and vendor not in wanted:
            return None
        device = _read_id(f"{folder}/device")
        if wanted is not None and not device.startswith(wanted[vendor]):
            return None
        pci_class = _read_id(f"{folder}/class")
    except (FileNotFoundError, NotADirectoryError):
        return None  # unplugged since the listing
    except OSError as error:
        raise BusError(f"cannot read {error.filename}: {error.strerror}") from error
    return PciFunction(address, vendor, device, pci_class, _target(f"{folder}/driver"), _target(f"{folder}/physfn"))


def _read_binding(sysfs: str, address: str) -> tuple[str, str | None] | None:
    folder = f"{sysfs}/bus/pci/devices/{address}"
    try:
        return _read_id(f"{folder}/device"), _target(f"{folder}/driver")
    except OSError:
        return None


def _read_id(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)  # cheaper than a file object, on a bus of hundreds of functions
    try:
        return os.read(descriptor, 16).decode(errors="replace").strip().lower().removeprefix("0x")
    finally:
        os.close(descriptor)


def _target(link: str) -> str | None:
    try:
        return os.readlink(link).rstrip("/").rpartition("/")[2]
    except OSError:
        return None
