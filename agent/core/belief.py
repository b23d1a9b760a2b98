"""What to believe: one failure, or one odd reading, must not change a label."""

from collections.abc import Sequence
from typing import NamedTuple

from agent.core.schedule import Outcome
from agent.inventory.ledger import Ledger
from agent.inventory.record import Record, Source
from probes import Cause, PciFunction
from probes.finding import Finding

APART_SECONDS = 0.9  # two readings closer than this may show the same glitch
MAX_DOUBTS = 4  # after this many readings that match neither each other nor the record, the record is surely wrong


class Judgement(NamedTuple):
    taken: bool  # into the ledger
    outcome: Outcome


class _Doubt(NamedTuple):
    record: Record
    since: float
    readings: int


class Belief:
    """Stands between one vendor's probe and the ledger."""

    def __init__(self, ledger: Ledger, trusting: bool) -> None:
        self._ledger = ledger
        self._trusting = trusting
        self._failed_last_time = False
        self._doubt: _Doubt | None = None
        self._fallback: Finding | None = None  # an answer that was held back, and is better than none

    def cards_changed(self) -> None:
        self._doubt = None
        self._fallback = None

    def weigh(self, finding: Finding, bus: Sequence[PciFunction], now: float) -> Judgement:
        if finding.error:
            return self._weigh_failure(finding, bus)
        self._failed_last_time = False
        record = self._ledger.preview(finding, bus)
        if finding.reading and not self._trusting and self._needs_another_reading(record, now):
            self._fallback = finding if self._bus_explains(record) else None
            return Judgement(False, Outcome.DOUBTFUL)
        self._doubt = None
        self._take(finding, bus, confirmed=True)
        return Judgement(True, Outcome.TROUBLE if record.missing or record.lost else Outcome.CALM)

    def stop_waiting(self, asked: Finding, bus: Sequence[PciFunction]) -> Finding:
        """Until the probe answers, the labels come from the last good reading, or else from the PCI ids."""
        finding = self._fallback or asked.failed(Cause.TIMEOUT, f"the {asked.vendor} probe has not answered yet")
        self._take(finding, bus, confirmed=False)
        return finding

    def _weigh_failure(self, finding: Finding, bus: Sequence[PciFunction]) -> Judgement:
        confirmed = self._failed_last_time or self._trusting
        record = self._ledger.preview(finding, bus, confirmed)
        matters = bool(record.devices or record.missing or record.lost)
        self._failed_last_time = matters
        if matters and not confirmed and record != self._ledger.record(finding.vendor):
            self._fallback = self._fallback or finding
            return Judgement(False, Outcome.DOUBTFUL)
        self._take(finding, bus, confirmed)
        if not matters:
            return Judgement(True, Outcome.CALM)
        return Judgement(True, Outcome.TROUBLE if confirmed else Outcome.DOUBTFUL)

    def _needs_another_reading(self, record: Record, now: float) -> bool:
        believed = self._ledger.record(record.vendor)
        if believed and _same_hardware(believed, record):
            return False
        if self._bus_explains(record) and not _is_bad_news(record):
            return False
        doubt = self._doubt
        if doubt and _same_hardware(doubt.record, record):
            return now - doubt.since < APART_SECONDS
        self._doubt = _Doubt(record, since=now, readings=doubt.readings + 1 if doubt else 1)
        return self._doubt.readings < MAX_DOUBTS

    def _bus_explains(self, record: Record) -> bool:
        """Whether there is no reading of these cards to compare with."""
        believed = self._ledger.record(record.vendor)
        return not believed or believed.source == Source.BUS or believed.all_cards != record.all_cards

    def _take(self, finding: Finding, bus: Sequence[PciFunction], confirmed: bool) -> None:
        self._fallback = None
        self._ledger.take(finding, bus, confirmed)


def _same_hardware(one: Record, other: Record) -> bool:
    return (one.devices, one.missing, one.lost) == (other.devices, other.missing, other.lost)


def _is_bad_news(record: Record) -> bool:
    has_faults = any(device.faults for device in record.devices)
    lost_a_chip = any(entry.left == "driver" for entry in record.vanished)
    return bool(record.missing or record.lost or has_faults or lost_a_chip)
