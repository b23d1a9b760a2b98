"""Moore Threads, through `mthreads-gmi`."""

from collections.abc import Sequence

from probes import Device, Host, PciFunction, Reading, Tool
from probes.table import Record, listed, read_table
from probes.text import driver_version

GMI = Tool("mthreads-gmi", folders=("/usr/local/musa/bin",))


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    return parse(host.run(GMI))


def parse(output: str) -> Reading:
    driver = driver_version(output)
    return listed(_device(record, driver) for record in read_table(output, "^PCIe$"))


def _device(record: Record, driver: str | None) -> tuple[str, Device]:
    index, name = record.match("Name", r"(\d+) (.+)").groups()
    total = record.match(r"\bMem", r".*MiB ?\((\d{1,9}) ?MiB\)")[1]
    return index, Device("mthreads", name, int(total), record.address("^PCIe$"), driver)
