"""Wires the scanner, the ledger and a publisher into the running agent."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from agent.inventory.annotation import recover
from agent.inventory.ledger import Ledger, Snapshot
from agent.loop.scanner import Scanner
from agent.publish.patch import Metadata, Wanted
from agent.service import Liveness, start_threads
from agent.survey import Settings, is_paused
from probes import PciFunction
from probes.catalog import Probe
from probes.finding import Finding
from probes.runner import Runner

FIRST_LOOK_SECONDS = 10.0
log = logging.getLogger(__name__)


class Publisher(Protocol):
    patches: Counter[str]
    up_to_date: bool

    @property
    def tasks(self) -> Sequence[Callable[[threading.Event], None]]: ...

    def publish(self, wanted: Wanted) -> None: ...


class Daemon:
    """Give `run` a publisher, and tell `recall` or `saw_node` what that publisher finds."""

    def __init__(self, settings: Settings, probes: Sequence[Probe], interval: float) -> None:
        self._settings, self._vendors = settings, {probe.vendor for probe in probes}
        self._ledger = Ledger(settings.load_presets(self._vendors), settings.excludes)
        self._runner = Runner(settings.machine)
        self._scanner = Scanner(self._runner, probes, interval, self._take)
        self._lock, self._looked, self._recalled = threading.RLock(), threading.Event(), False
        self._liveness = Liveness()
        self._troubles: dict[str, str] = {}
        self.publisher: Publisher | None = None
        self.snapshot: Snapshot | None = None
        self.last_scan = 0.0

    def run(self, publisher: Publisher, stop: threading.Event) -> None:
        self.publisher, self._liveness.threads = publisher, start_threads(publisher.tasks, stop)
        self._looked.wait(FIRST_LOOK_SECONDS)  # the Node may say that probing must rest
        with self._runner:
            while not stop.is_set():
                self._liveness.beat()
                if self._scanner.step():
                    self._publish()

    def healthy(self) -> bool:
        """No probe and no API call runs on the loop's thread, so neither can make this false."""
        return self._liveness.holds()

    def ready(self) -> bool:
        return self.publisher is not None and self.publisher.up_to_date

    def saw_node(self, node: Metadata | None) -> None:
        if node:
            self._scanner.paused = is_paused(node)
            self.recall(self._settings.keys.inventory_of(node))
        self._looked.set()

    def recall(self, annotation: str | None) -> None:
        """Only the first stored inventory counts. After that, this run knows better."""
        with self._lock:
            if not self._recalled:
                self._recalled = True
                self._ledger.recover(recover(annotation))
                self._publish()
        self._looked.set()

    def _take(self, finding: Finding, bus: Sequence[PciFunction], confirmed: bool) -> bool:
        with self._lock:
            self.last_scan = time.time()
            return self._ledger.take(finding, bus, confirmed)

    def _publish(self) -> None:
        with self._lock:
            # Before every vendor has had its say, a patch would remove the labels of the slower ones.
            if self.publisher and self._ledger.heard == self._vendors:
                self.snapshot = self._ledger.snapshot()
                self._log_changes(self.snapshot)
                self.publisher.publish(self._settings.wanted(self.snapshot.inventory))

    def _log_changes(self, snapshot: Snapshot) -> None:
        troubles = {report.vendor: str(report.cause) for report in snapshot.failures}
        for report in snapshot.probes:
            if report.error and troubles[report.vendor] != self._troubles.get(report.vendor):
                log.warning("the %s probe failed (%s): %s", report.vendor, report.cause, report.error)
            elif not report.error and report.vendor in self._troubles:
                log.info("the %s probe no longer fails", report.vendor)
        self._troubles = troubles
