"""The agent's memory: each vendor's latest finding, and the record that it led to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent.inventory.model import Inventory, build_inventory
from agent.inventory.record import Record, Source, assess
from presets import Presets
from probes import Cause, PciFunction
from probes.device import MAX_DEVICES
from probes.finding import Finding


class ProbeReport(NamedTuple):
    vendor: str
    status: str  # ok, absent or failed
    error: str | None
    cause: Cause | None
    seconds: float


class Snapshot(NamedTuple):
    inventory: Inventory
    probes: tuple[ProbeReport, ...]

    @property
    def failures(self) -> list[ProbeReport]:
        return [report for report in self.probes if report.status == "failed"]


class Ledger:
    def __init__(self, presets: Presets, excludes: Sequence[str] = ()) -> None:
        self._presets, self._excludes = presets, excludes
        self._records: dict[str, Record] = {}
        self._latest: dict[str, tuple[Finding, Sequence[PciFunction], bool]] = {}

    @property
    def heard(self) -> set[str]:
        return set(self._latest)

    def take(self, finding: Finding, bus: Sequence[PciFunction] = (), confirmed: bool = True) -> bool:
        """Returns whether the vendor is worth another look soon: its probe failed, or a card is not answering."""
        vendor, found = finding.vendor, len(finding.reading.devices) if finding.reading else 0
        total = found + sum(len(self._records[other].devices) for other in self._latest if other != vendor)
        if found and total > MAX_DEVICES:
            finding = finding.failed(Cause.LIMIT, f"{total:,} devices, past the limit of {MAX_DEVICES:,} a node")
        self._latest[vendor] = finding, bus, confirmed
        record = self._records[vendor] = assess(finding, self._records.get(vendor), bus, confirmed)
        return bool(record.missing or record.lost or (finding.error and record.devices))

    def recover(self, stored: Iterable[Record]) -> None:
        """Takes an earlier run's records as the last good ones, whether or not this run has scanned yet."""
        for record in stored:
            if record.vendor not in self._latest:
                self._records[record.vendor] = record
                continue
            finding, bus, confirmed = self._latest[record.vendor]
            if not finding.error or self._records[record.vendor].source == Source.BUS:
                self._records[record.vendor] = assess(finding, record, bus, confirmed)

    def snapshot(self) -> Snapshot:
        inventory = build_inventory(map(self._records.__getitem__, self._latest), self._presets, self._excludes)
        present = {view.record.vendor for view in inventory.vendors if view.present}
        findings = (self._latest[vendor][0] for vendor in sorted(self._latest))
        return Snapshot(inventory, tuple(_report(finding, finding.vendor in present) for finding in findings))


def _report(finding: Finding, present: bool) -> ProbeReport:
    """With no card of the vendor, a failure is no fault: a driver can be baked into a CPU node's image."""
    if (error := finding.error) and (present or finding.probe.broken or error.cause == Cause.LIMIT):
        return ProbeReport(finding.vendor, "failed", str(error), error.cause, finding.seconds)
    return ProbeReport(finding.vendor, "ok" if present else "absent", None, None, finding.seconds)
