"""Huawei Ascend, through `npu-smi`. A device is one chip; its slot is `<NPU id>/<chip id>`."""

import re
from collections.abc import Sequence

from probes import Device, Host, Partition, PciFunction, ProbeError, Reading
from probes.errors import unrecognised
from probes.faults import Health
from probes.locate import NPU_SMI
from probes.table import Record, listed, read_table
from probes.text import driver_version

HEALTH: dict[str, Health] = {"OK": "ok", "WARNING": "warning", "ALARM": "failed", "CRITICAL": "failed"}
A3 = "Ascend910"  # every A3 chip prints this name, and the board query tells which it is
SPLITTABLE = r"(?!.*vir)(?:Ascend ?)?(?:310P|910|I2|A2G)"


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    devices = _name_a3_chips(host, parse_info(host.run(NPU_SMI, "info")).devices)
    splittable = [device for device in devices if re.match(SPLITTABLE, device.name or "")]
    answers = host.run_each(NPU_SMI, [_query("info-vnpu", *_ids(device)) for device in splittable])
    split = {device: _with_vnpus(device, answer) for device, answer in zip(splittable, answers, strict=True)}
    return Reading(tuple(split.get(device, device) for device in devices))


def parse_info(output: str) -> Reading:
    driver, records = driver_version(output, "Version"), read_table(output, "Bus-Id")
    reading = listed((device.slot, device) for device in (_device(record, driver) for record in records))
    # The bus shows that a table was cut short, except for chips with no address or with a shared one.
    last = reading.devices[-1]
    if (not last.pci or last.name == "310P3") and not re.search(r"=[+|]$", records[-1].rule_below):
        raise records[-1].damaged("closing rule")
    return reading


def _device(record: Record, driver: str | None) -> Device:
    if record.title("^NPU ID$"):  # the 950 layout
        npu, name, chip = record.match("^NPU ID$", r"\d+")[0], record.match("^Name$", r".+")[0], "0"
    else:
        (npu, name), chip = record.match("Name", r"(\d+) (.+)").groups(), record.match("^Chip", r"(\d+)( \S+)?")[1]
    health = HEALTH.get(record.match("Health", r"[A-Za-z]+")[0].upper(), "unknown")
    memory = record.total_mib("Memory-Usage|HBM-Usage")  # HBM comes last, where there is any
    unread = (() if memory else ("memory_mib",)) + (("health",) if health == "unknown" else ())
    return Device("ascend", name, memory, record.address("Bus-Id"), driver, health, slot=f"{npu}/{chip}", unread=unread)


def _name_a3_chips(host: Host, devices: tuple[Device, ...]) -> list[Device]:
    """This query decides the family, so its failure is the probe's."""
    npus = list(dict.fromkeys(_ids(device)[0] for device in devices if device.name == A3))
    names = {}
    for npu, answer in zip(npus, host.run_each(NPU_SMI, [_query("board", npu, "0") for npu in npus]), strict=True):
        if isinstance(answer, ProbeError):
            raise answer
        names[npu] = f"{A3}_{parse_board(answer)}"
    return [device._replace(name=names.get(_ids(device)[0], device.name)) for device in devices]


def parse_board(output: str) -> str:
    if found := re.search(r"NPU Name[ \t]{0,80}:[ \t]{0,80}(\d{4})(?!\S)", output):
        return found[1]
    raise unrecognised("the board query gave no NPU Name", output)


def parse_vnpus(output: str) -> tuple[Partition, ...]:
    total = re.search(r"Total number of vnpu {0,80}: {0,80}(\d{1,4})", output)
    vnpus = tuple(_vnpu(record) for record in read_table(output, "Vnpu ID")) if total and int(total[1]) else ()
    if not total or len({vnpu.id for vnpu in vnpus}) != int(total[1]):
        raise unrecognised("the vNPU list is missing or incomplete", output)
    return vnpus


def _vnpu(record: Record) -> Partition:
    in_use = record.match("Status", r"\d+")[0] != "0"
    return Partition(record.match("Template Name", r"vir\w+")[0], record.match("Vnpu ID", r"\d+")[0], in_use)


def _with_vnpus(device: Device, answer: str | ProbeError) -> Device:
    """Most chips refuse this query inside a container."""
    try:
        if isinstance(answer, ProbeError):
            raise answer
        return device._replace(partitions=parse_vnpus(answer))
    except ProbeError:
        return device._replace(unread=(*device.unread, "partitions"))


def _ids(device: Device) -> list[str]:
    return str(device.slot).split("/")


def _query(kind: str, npu: str, chip: str) -> tuple[str, ...]:
    return "info", "-t", kind, "-i", npu, "-c", chip
