"""MetaX, through `mx-smi`. Two dies can share an address, so rows are never merged."""

from collections import Counter
from collections.abc import Sequence

from probes import Device, Host, Partition, PciFunction, Reading, Tool
from probes.faults import Health
from probes.table import Record, listed, read_table, smi_device
from probes.text import driver_version

MX_SMI = Tool("mx-smi", folders=("/opt/mxdriver/bin",), libraries=("/opt/mxdriver/lib", "/opt/maca/lib"))


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    return parse(host.run(MX_SMI))


def parse(output: str) -> Reading:
    driver = driver_version(output, "Kernel Mode Driver Version")
    sliced = read_table(output, "sGPU-Id") if "sGPU-Id" in output else []
    slices = Counter(record.match("sGPU-Id", r"\d+ (\d+) \d+ .*")[1] for record in sliced)
    return listed(_device(record, driver, slices) for record in read_table(output, "(?i)Bus-id"))


def _device(record: Record, driver: str | None, slices: Counter[str]) -> tuple[str, Device]:
    index, device = smi_device("metax", record, driver)
    if record.title("^Board"):  # from 2.2.9 the number beside the name is the board's, and the GPU's has its own cell
        index = record.match(r"^GPU\s+Persist", r"(\d+).*")[1]
    state = record.rows[1][-1]  # GPU-State, which some versions leave untitled
    health: Health = (
        "failed" if state.lower().startswith(("not", "unavail")) else "ok" if state == "Available" else "unknown"
    )
    return index, device._replace(health=health, slot=index, partitions=(Partition("sgpu"),) * slices[index])
