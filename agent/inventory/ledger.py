"""The agent's memory: each vendor's latest finding, and the record that it led to."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from agent.inventory.assess import assess
from agent.inventory.build import build_inventory
from agent.inventory.model import Inventory
from agent.inventory.record import Card, Record, cards_of
from agent.inventory.vanished import with_vanished
from presets import Presets
from probes import Cause, PciFunction
from probes.device import MAX_DEVICES
from probes.finding import Finding


class ProbeReport(NamedTuple):
    vendor: str
    status: Literal["ok", "absent", "failed"]
    error: str | None
    cause: Cause | None
    seconds: float


class Snapshot(NamedTuple):
    inventory: Inventory
    probes: tuple[ProbeReport, ...]

    @property
    def failures(self) -> list[ProbeReport]:
        return [report for report in self.probes if report.status == "failed"]

    @property
    def complaints(self) -> list[str]:
        return [f"the {report.vendor} probe failed: {report.error}" for report in self.failures]


class _Entry(NamedTuple):
    """The arguments of one `take`."""

    finding: Finding
    bus: Sequence[PciFunction]
    confirmed: bool


class Ledger:
    def __init__(self, presets: Presets, excludes: Sequence[str] = (), expected: int | None = None) -> None:
        self._presets = presets
        self._excludes = excludes
        self._expected = expected
        self._records: dict[str, Record] = {}
        self._latest: dict[str, _Entry] = {}
        self._last_answer: dict[str, _Entry] = {}
        self._cards: set[Card] = set()  # of all vendors, at the last look at the bus
        self._retired: set[Card] = set()  # gone when the node was re-equipped

    @property
    def heard(self) -> set[str]:
        return set(self._latest)

    def record(self, vendor: str) -> Record | None:
        return self._records.get(vendor)

    def see_bus(self, findings: Iterable[Finding]) -> None:
        """Takes every vendor's cards, before any probe has read them. A new PCI id means a re-equipped node."""
        self._cards = {card for finding in findings for card in cards_of(finding.cards + finding.passthrough)}
        self._notice_new_equipment()

    def preview(self, finding: Finding, bus: Sequence[PciFunction] = (), confirmed: bool = True) -> Record:
        """The record that `take` would make."""
        finding = self._within_limit(finding)
        previous = self._records.get(finding.vendor)
        record = assess(finding, previous, bus, confirmed)
        # A card that is still on the bus, and that another probe now claims, has not vanished.
        return with_vanished(record._replace(vanished=()), previous, excused=self._retired | self._cards)

    def take(self, finding: Finding, bus: Sequence[PciFunction] = (), confirmed: bool = True) -> None:
        entry = _Entry(self._within_limit(finding), bus, confirmed)
        self._records[finding.vendor] = self.preview(entry.finding, bus, confirmed)
        self._latest[finding.vendor] = entry
        if entry.finding.reading:
            self._last_answer[finding.vendor] = entry
        self._forget_if_enough()

    def recover(self, stored: Iterable[Record]) -> None:
        """Puts an earlier run's records before all that this run has learnt, whether or not it has scanned yet."""
        records = {record.vendor: record for record in stored}
        self._records.update(records)
        self._notice_new_equipment()
        for vendor in records.keys() & self._latest.keys():
            for entry in (self._last_answer.get(vendor), self._latest[vendor]):
                if entry:
                    self._records[vendor] = self.preview(entry.finding, entry.bus, entry.confirmed)
        self._forget_if_enough()

    def expect(self, expected: int | None) -> None:
        self._expected = expected
        self._forget_if_enough()

    def snapshot(self) -> Snapshot:
        inventory = self._inventory()
        present = {view.record.vendor for view in inventory.vendors if view.present}
        findings = (self._latest[vendor].finding for vendor in sorted(self._latest))
        return Snapshot(inventory, tuple(_report(finding, finding.vendor in present) for finding in findings))

    def _inventory(self) -> Inventory:
        records = [self._records[vendor] for vendor in self._latest if not self._is_a_stand_in(vendor)]
        return build_inventory(records, self._presets, self._excludes, self._expected)

    def _is_a_stand_in(self, vendor: str) -> bool:
        """A plugin that breaks cannot claim its cards, so a built-in probe reads them too. They must count once."""
        broken = [key for key, entry in self._latest.items() if entry.finding.probe.broken]
        held = {card for key in broken for card in self._records[key].cards}
        cards = self._records[vendor].cards
        return vendor not in broken and bool(cards) and held.issuperset(cards)

    def _within_limit(self, finding: Finding) -> Finding:
        if not finding.reading or not finding.reading.devices:
            return finding
        others = sum(len(self._records[vendor].devices) for vendor in self._latest if vendor != finding.vendor)
        total = others + len(finding.reading.devices)
        if total > MAX_DEVICES:
            return finding.failed(Cause.LIMIT, f"{total:,} devices, past the limit of {MAX_DEVICES:,} a node")
        return finding

    def _notice_new_equipment(self) -> None:
        had = {card for record in self._records.values() for card in record.all_cards}
        known_ids: set[str | None] = {card.pci_id for card in had}
        known_ids |= {entry.device.pci_id for record in self._records.values() for entry in record.vanished}
        self._retired -= self._cards
        if any(card.pci_id not in known_ids for card in self._cards):
            self._retired |= had - self._cards
            self._forget_vanished()

    def _forget_if_enough(self) -> None:
        remembers = any(record.vanished for record in self._records.values())
        if remembers and self._expected is not None and not self._inventory().too_few:
            self._forget_vanished()

    def _forget_vanished(self) -> None:
        self._records = {vendor: record._replace(vanished=()) for vendor, record in self._records.items()}


def _report(finding: Finding, present: bool) -> ProbeReport:
    """With no card of the vendor, a failure is no fault: a driver can be baked into a CPU node's image."""
    error = finding.error
    if error and (present or finding.probe.broken or error.cause == Cause.LIMIT):
        return ProbeReport(finding.vendor, "failed", str(error), error.cause, finding.seconds)
    return ProbeReport(finding.vendor, "ok" if present else "absent", None, None, finding.seconds)
