"""Kunlunxin, through `xpu-smi`. Either of its two names can print either of its two layouts."""

from collections.abc import Sequence

from probes import Device, Host, PciFunction, Reading, Tool
from probes.errors import unrecognised
from probes.table import Record, listed, read_smi, read_table
from probes.text import driver_version, lines

XPU_SMI = Tool(
    "xpu-smi",
    folders=("/usr/local/xpu/bin", "/usr/local/bin"),
    libraries=("/usr/local/xpu/lib64",),
    other_names=("xpu_smi",),
    folders_first=True,
)


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    return parse(host.run(XPU_SMI))


def parse(output: str) -> Reading:
    if "PCI Addr" not in output:
        return read_smi("kunlun", output)
    driver, records = driver_version(output), read_table(output, "PCI Addr")
    if sum("/dev/xpu" in line and line.startswith("|") for line in lines(output)) > len(records):
        raise unrecognised("a device's row is outside the table", output)
    return listed(_legacy_device(record, driver) for record in records)


def _legacy_device(record: Record, driver: str | None) -> tuple[str, Device]:
    index, name = record.match("DevID", r"\d+")[0], record.match("Model", r".+")[0]
    if not record.rule_below:  # a K200 has two dies on one address, so the bus cannot show that one is cut off
        raise record.damaged("closing rule")
    return index, Device("kunlun", name, record.total_mib("^Memory"), record.address("PCI Addr"), driver, slot=index)
