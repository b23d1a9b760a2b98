"""Hygon, through `hy-smi`. Its JSON can be invalid, and old versions have none, so the text form stands behind it."""

import re
from collections.abc import Sequence

from probes import Cause, Device, Host, PciFunction, ProbeError, Reading, Tool
from probes.errors import unrecognised
from probes.json_output import find_json, shape_of
from probes.table import listed
from probes.text import driver_version, lines, pci_address

HY_SMI = Tool(
    "hy-smi", folders=("/opt/hyhal/bin", "/usr/local/hyhal/bin", "/opt/dtk/bin"), libraries=("/opt/hyhal/lib",)
)
QUERY = ("--showproductname", "--showbus", "--showmeminfo", "vram")


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    try:
        reading = parse_json(host.run(HY_SMI, *QUERY, "--json"))
    except ProbeError as error:
        if error.cause not in (Cause.UNRECOGNISED, Cause.TOOL_ERROR):
            raise
        reading = parse_text(host.run(HY_SMI, *QUERY))
    driver = _driver(host)
    unread = () if driver else ("driver",)
    return Reading(tuple(device._replace(driver=driver, unread=unread) for device in reading.devices))


def parse_json(output: str) -> Reading:
    with shape_of("`hy-smi --json`", output):
        cards = {title: fields for title, fields in find_json(output).items() if re.fullmatch(r"card\d+", title)}
        return listed((title, _device(title, fields)) for title, fields in cards.items())


def parse_text(output: str) -> Reading:
    cards: dict[str, dict[str, str]] = {}
    for line in lines(output)[:-1]:  # a last line with no line end may stop in the middle of a number
        if found := re.fullmatch(r"\s*([DH]CU\[\d+\])\s*:([^:]+):(.*)", line):
            cards.setdefault(found[1], {})[found[2].strip()] = found[3].strip()
    if not cards:
        raise unrecognised("`hy-smi` lists no card", output)
    return listed((title, _device(title, fields)) for title, fields in cards.items())


def _device(title: str, fields: dict[str, str]) -> Device:
    facts = {key.lower(): str(value).strip() for key, value in fields.items()}
    name, address = facts.get("card series"), pci_address(facts.get("pci bus", ""))
    in_bytes = "vram total memory (b)" in facts
    total = facts.get("vram total memory (b)" if in_bytes else "vram total memory (mib)", "")
    if not name or not address or not re.fullmatch(r"\d{1,15}", total):
        raise ProbeError(Cause.UNRECOGNISED, f"`hy-smi` gave no name, PCI address or VRAM total for {title}")
    return Device("hygon", name, int(total) >> (20 if in_bytes else 0), address)


def _driver(host: Host) -> str | None:
    if version := host.read_sysfs("module/hycu/version") or host.read_sysfs("module/hydcu/version"):
        return version
    try:
        return driver_version(host.run(HY_SMI, "--showdriverversion"))
    except ProbeError:
        return None
