"""When each probe runs: on the interval, when its cards change, and soon again while it is in trouble."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.loop.bus_watch import BusWatch
from probes import Cause, PciFunction
from probes.catalog import Probe
from probes.finding import Finding
from probes.runner import Runner

POLL_SECONDS = 1.5
RETRY_SECONDS = (1.0, 5.0, 15.0)  # after the first, second and third scan in trouble; then the interval
# A slow probe holds the labels back for this long at most. Then the bus speaks for it until it answers.
GRACE_AT_START, GRACE_ON_CHANGE = 10.0, 2.5
# Takes a finding, the bus, and whether a failure is confirmed. Says whether the vendor is in trouble.
Sink = Callable[[Finding, Sequence[PciFunction], bool], bool]


@dataclass
class _Vendor:
    asked: Finding  # the functions that its probe was last started for
    grace_ends: float = math.inf
    retry_at: float = math.inf
    troubles: int = 0
    failed: bool = False


class Scanner:
    """Call `step` for ever from one thread. Another may set `paused`."""

    def __init__(self, runner: Runner, probes: Sequence[Probe], interval: float, sink: Sink) -> None:
        self._runner, self._interval, self._sink = runner, interval, sink
        self._bus = BusWatch(runner.machine.sysfs, probes)
        self._vendors = {probe.vendor: _Vendor(Finding.on_bus(probe, self._bus.functions)) for probe in probes}
        self._next_scan = self._next_poll = 0.0
        self.paused = self._was_paused = False

    def step(self) -> bool:
        """Does what is due, or waits a poll at most. Returns whether the sink was given anything."""
        now = time.monotonic()
        if now >= self._next_scan:
            self._scan_all(now)
        elif now >= self._next_poll:
            self._follow_bus()
        if self.paused != self._was_paused:
            self._was_paused = self.paused
            for vendor in self._vendors.values():
                if vendor.asked.probe.rests:
                    self._start(vendor)
        for vendor in self._vendors.values():
            if now >= vendor.retry_at:
                self._start(vendor)
        timers = (min(vendor.retry_at, vendor.grace_ends) for vendor in self._vendors.values())
        findings = self._runner.collect(min(self._next_scan, self._next_poll, *timers))
        if any(finding.seconds for finding in findings):
            self._follow_bus()  # an answer about cards that have since changed is void
        current = [finding for finding in findings if finding.vendor not in self._runner.busy]
        for finding in current:
            self._take(self._vendors[finding.vendor], finding)
        return self._end_graces() or bool(current)

    def _scan_all(self, now: float) -> None:
        first, self._next_scan = not self._next_scan, now + self._interval * random.uniform(0.9, 1.1)
        self._follow_bus(thoroughly=not first)
        for name, vendor in self._vendors.items():
            if first:
                vendor.grace_ends = now + GRACE_AT_START
            if name not in self._runner.busy:
                self._start(vendor)

    def _follow_bus(self, thoroughly: bool = False) -> None:
        changed, self._next_poll = self._bus.poll(thoroughly), time.monotonic() + POLL_SECONDS
        for vendor in self._vendors.values() if changed else ():
            fresh = Finding.on_bus(vendor.asked.probe, self._bus.functions)
            if fresh.functions != vendor.asked.functions or fresh.probe.broken:
                vendor.grace_ends = min(vendor.grace_ends, time.monotonic() + GRACE_ON_CHANGE)
                vendor.asked, vendor.troubles = fresh, 0
                self._start(vendor)

    def _start(self, vendor: _Vendor) -> None:
        vendor.retry_at = math.inf
        self._runner.start(vendor.asked, "the node is paused" if self.paused and vendor.asked.probe.rests else None)

    def _take(self, vendor: _Vendor, finding: Finding) -> None:
        in_trouble = self._sink(finding, self._bus.functions, vendor.failed)
        if finding.error and not vendor.failed:
            vendor.troubles = 0
        if in_trouble and vendor.troubles < len(RETRY_SECONDS):
            vendor.retry_at = time.monotonic() + RETRY_SECONDS[vendor.troubles]
        vendor.troubles = vendor.troubles + 1 if in_trouble else 0
        vendor.grace_ends, vendor.failed = math.inf, finding.error is not None

    def _end_graces(self) -> bool:
        late = [vendor for vendor in self._vendors.values() if time.monotonic() >= vendor.grace_ends]
        for vendor in late:
            vendor.grace_ends = math.inf
            finding = vendor.asked.failed(Cause.TIMEOUT, f"the {vendor.asked.vendor} probe has not answered yet")
            self._sink(finding, self._bus.functions, False)
        return bool(late)
