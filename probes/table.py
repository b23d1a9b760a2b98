"""The shared reader for the boxed tables of `*-smi` tools. It goes by cells and headers, never by columns.

A header of N lines describes records of N lines, and a value is the cell at the place of its title:

    | GPU  Name | Bus-Id       |        | 0  BI-V150 | 0000:13:00.0      |
    | Fan  Temp | Memory-Usage |        | 0%  32C    | 116MiB / 32768MiB |
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from probes.device import MAX_DEVICES, Device, Reading
from probes.errors import Cause, ProbeError, unrecognised
from probes.text import driver_version, lines, pci_address

MAX_HEADER_LINES = 6
_RULE = re.compile(r"[+|]?[-=]{3}[-=+| ]*")
_NEXT_TABLE = re.compile(r"(?i)process|sliced gpu|mig devices|^video$")
_USAGE = re.compile(r"(?i)(?:\d|N/?A)\s{0,9}(?:Mi?B)?\s{0,9}/\s{0,9}(\d{1,9}|N/?A)\s?(?:Mi?B)?(?!\S)")


class Record(NamedTuple):
    header: list[list[str]]
    rows: list[list[str]]
    rule_below: str = ""

    def title(self, pattern: str) -> str | None:
        return next((title for titles in self.header for title in titles if re.search(pattern, title)), None)

    def cell(self, pattern: str) -> str:
        """The cell under the first title that matches."""
        for titles, row in zip(self.header, self.rows, strict=False):
            for column, title in enumerate(titles):
                if re.search(pattern, title) and len(row) == len(titles):
                    return row[column]
        raise self.damaged(self.title(pattern) or pattern)

    def match(self, title: str, pattern: str) -> re.Match[str]:
        if found := re.fullmatch(pattern, " ".join(self.cell(title).split())):
            return found
        raise self.damaged(self.title(title) or title)

    def address(self, title: str) -> str | None:
        cell = self.cell(title)
        if not (address := pci_address(cell)) and not re.match(r"N/?A\b", cell):
            raise self.damaged("PCI address")
        return address

    def total_mib(self, title: str) -> int | None:
        """The total of the last `used / total` pair in the cell."""
        cell = self.cell(title)
        pairs = list(_USAGE.finditer(cell))
        if pairs and pairs[-1].end() == len(cell):
            return int(pairs[-1][1]) if pairs[-1][1].isdecimal() else None
        if cell in ("N/A", "NA"):
            return None
        raise self.damaged("memory total")

    def damaged(self, wanted: str) -> ProbeError:
        return unrecognised(f"a table row has no {wanted}", " / ".join(" | ".join(row) for row in self.rows))


def read_table(output: str, title: str) -> list[Record]:
    """The records of the first table with a header cell that matches `title`."""
    blocks = _blocks(output)
    for rows, _ in blocks:
        if any(re.search(title, cell) for row in rows[:MAX_HEADER_LINES] for cell in row):
            _refuse_stray(rows)
            return _records(rows[:MAX_HEADER_LINES], blocks)
    raise unrecognised("no device table", output)


def smi_device(vendor: str, record: Record, driver: str | None) -> tuple[str, Device]:
    """The index and device of a record in the layout that most vendors took from nvidia-smi."""
    persistence = r"(?: (?:On|Off|N/A))?" if "Persist" in (record.title("(?i)Name") or "") else ""
    index, name = record.match("(?i)Name", rf"(\d+) (.+?){persistence}").groups()
    memory = record.total_mib("Memory-Usage")
    unread = ("memory_mib",) if memory is None else ()
    return index, Device(vendor, name, memory, record.address("(?i)Bus-Id"), driver, unread=unread)


def read_smi(vendor: str, output: str) -> Reading:
    driver = driver_version(output)
    return listed(smi_device(vendor, record, driver) for record in read_table(output, "(?i)Bus-Id"))


def listed(devices: Iterable[tuple[Hashable, Device]]) -> Reading:
    """Devices by the tool's own index, which must not repeat."""
    found: dict[Hashable, Device] = {}
    for index, device in devices:
        if index in found:
            raise ProbeError(Cause.UNRECOGNISED, f"device {index} is listed twice")
        found[index] = device
    if not found:
        raise ProbeError(Cause.UNRECOGNISED, "the output lists no device")
    return Reading(tuple(found.values()))


def _blocks(output: str) -> Iterator[tuple[list[list[str]], str]]:
    """The rows between rules, each with the rule below. Lines with no bar are titles or log lines."""
    rows: list[list[str]] = []
    boxed = False
    for line in lines(output):
        if _RULE.fullmatch(line.strip()):
            yield rows, line.strip()
            rows = []
        elif "|" in line:
            boxed = boxed if rows else line.lstrip().startswith("|")
            cells = [cell.strip() for cell in line.split("|")]
            if not boxed:
                rows.append(cells)
            elif not cells[0]:  # a row that was cut has no closing bar, and loses its last cell here
                rows.append(cells[1:-1])
        elif line.strip() in ("VIDEO", "PROCESSES"):
            rows.append([line.strip()])
    yield rows, ""


def _records(header: list[list[str]], blocks: Iterator[tuple[list[list[str]], str]]) -> list[Record]:
    records: list[Record] = []
    for rows, rule in blocks:
        for start in range(0, len(rows), len(header)):
            chunk = rows[start : start + len(header)]
            if any(_NEXT_TABLE.search(cell) for cell in chunk[0]):
                return records
            if start == 0 or any(chunk[0][:1]):
                records.append(Record(header, chunk, rule))
            else:  # spare lines that the header does not describe
                _refuse_stray(chunk)
            if len(records) > MAX_DEVICES:
                raise ProbeError(Cause.LIMIT, f"the table is past the limit of {MAX_DEVICES:,} devices a node")
    return records


def _refuse_stray(rows: list[list[str]]) -> None:
    """A device's row where none should be means that a rule was lost, and skipping it would lose the device."""
    for row in rows:
        if any(pci_address(cell) or re.fullmatch(r"N/?A", cell) for cell in row) and _USAGE.search(" ".join(row)):
            raise unrecognised("a device's row is out of place", " | ".join(row))
