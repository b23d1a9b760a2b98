"""A probe for a made-up vendor, whose `acme-smi --list` prints lines like `0000:3b:00.0,Acme X1,32768`."""

import re
from collections.abc import Sequence

from probes import Cause, Device, Host, PciFunction, PciMatch, ProbeError, Reading, Tool

PCI = (PciMatch("ac3e", classes=("12",)),)
ACME_SMI = Tool("acme-smi", folders=("/opt/acme/bin",))


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    return Reading(tuple(map(_device, host.run(ACME_SMI, "--list").splitlines())))


def _device(line: str) -> Device:
    if not (found := re.fullmatch(r"([0-9a-f:.]+),(.+),(\d+)", line)):
        raise ProbeError(Cause.UNRECOGNISED, f"acme-smi printed {line!r}")
    return Device(vendor="acme", pci=found[1], name=found[2], memory_mib=int(found[3]))
