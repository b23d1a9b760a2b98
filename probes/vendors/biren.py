"""Biren, through `brsmi`."""

from collections.abc import Sequence

from probes import Device, Host, PciFunction, Reading, Tool
from probes.table import Record, listed, read_table, smi_device
from probes.text import driver_version

BRSMI = Tool("brsmi", folders=("/usr/local/birensupa/bin",))


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    return parse(host.run(BRSMI))


def parse(output: str) -> Reading:
    driver = driver_version(output)
    return listed(_device(record, driver) for record in read_table(output, "Bus-Id"))


def _device(record: Record, driver: str | None) -> tuple[str, Device]:
    index, device = smi_device("biren", record, driver)
    # A faulty card stays listed, with no temperature and no performance state.
    faulty = record.cell("Temp").split()[:2] == ["N/A", "N/A"]
    return index, device._replace(health="failed" if faulty else "ok")
