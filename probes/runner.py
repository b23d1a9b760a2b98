"""Decides which probes run, and runs them side by side. It owns their deadlines, errors and timing."""

import time
from typing import Any, Self

from probes.child import Changes, change, read
from probes.device import MAX_DEVICES
from probes.errors import Cause, ProbeError
from probes.finding import Finding
from probes.launch import Child
from probes.live_host import LiveHost
from probes.machine import Machine as Machine  # release 0.1 has it here
from probes.process import wait_for_any

DYING_SECONDS = 0.5  # how long a killed child may take to go before it counts as stuck


class Runner:
    """`start` probes, then `collect` their findings. Use it as a context manager, so that no child is left behind."""

    def __init__(self, machine: Machine, record: bool = False) -> None:
        self.machine, self._record = machine, record
        self._running: dict[str, tuple[Finding, Changes, Child]] = {}
        self._last_child: dict[str, Child] = {}
        self._ready: dict[str, Finding] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for vendor in list(self._running):
            self.cancel(vendor)

    @property
    def busy(self) -> set[str]:
        """The vendors that were started and not yet collected."""
        return {*self._running, *self._ready}

    def start(self, finding: Finding, resting: str | None = None, changes: Changes = ()) -> None:
        """Starts the vendor's probe if it should run. Either way `collect` gives its finding.

        `resting` is the reason, if the driver must be left alone. `changes` are made before the reading.
        """
        vendor = finding.vendor
        self.cancel(vendor)
        if without_running := self._settle(finding, resting):
            self._ready[vendor] = _unchanged(without_running, changes)
            return
        try:
            child = Child(vendor, lambda deadline: self._work(finding, changes, deadline), self.machine.probe_timeout)
            self._running[vendor] = finding, changes, child
        except OSError as error:
            failed = finding.failed(Cause.CRASH, f"cannot start the {vendor} probe: {error.strerror}")
            self._ready[vendor] = _unchanged(failed, changes)

    def cancel(self, vendor: str) -> None:
        self._ready.pop(vendor, None)
        if vendor in self._running:
            child = self._last_child[vendor] = self._running.pop(vendor)[2]
            child.finish(ProbeError(Cause.TIMEOUT, "cancelled"))

    def collect(self, until: float, or_readable: int | None = None) -> list[Finding]:
        """The findings that are ready, as soon as there is one, or none when the monotonic clock reaches `until`."""
        if not self._ready:
            wait_for_any([child for _, _, child in self._running.values()], until, or_readable)
        for vendor, (finding, changes, child) in list(self._running.items()):
            if child.result is not None:
                self._last_child[vendor] = self._running.pop(vendor)[2]
                answer, seconds = child.answer(), time.monotonic() - child.started
                self._ready[vendor] = finding.answered(answer)._replace(seconds=seconds, record=answer.get("record"))
                if "change_error" not in answer:
                    self._ready[vendor] = _unchanged(self._ready[vendor], changes)
        self._last_child = {vendor: child for vendor, child in self._last_child.items() if child.lingers()}
        ready, self._ready = list(self._ready.values()), {}
        return ready

    def collect_all(self) -> list[Finding]:
        findings = []
        while self.busy:
            findings += self.collect(float("inf"))
        return sorted(findings, key=lambda finding: finding.vendor)

    def _work(self, finding: Finding, changes: Changes, deadline: float) -> dict[str, Any]:
        """In the child."""
        host = LiveHost(self.machine, deadline)
        answer = change(finding.probe.module, host, changes) if changes else {}
        answer |= read(finding.probe.module, host, finding.cards)
        return answer | {"record": host.record} if self._record else answer

    def _settle(self, finding: Finding, resting: str | None) -> Finding | None:
        """The finding, where no process is needed or allowed."""
        installed = finding.probe.installed
        if finding.error or (not finding.cards and (finding.passthrough or not installed)):
            return finding
        if not finding.cards and installed and not installed(self.machine.host_root, self.machine.driver_root):
            return finding.failed(Cause.NOT_INSTALLED, f"no {finding.vendor} driver is installed")
        if len(finding.cards) > MAX_DEVICES:
            return finding.failed(Cause.LIMIT, f"{len(finding.cards):,} cards, past the limit of {MAX_DEVICES:,}")
        if resting:
            return finding.failed(Cause.PAUSED, f"probing rests while {resting}")
        if self._stuck(finding.vendor):
            return finding.failed(Cause.TIMEOUT, f"the last {finding.vendor} probe was killed and is still stuck")
        return None

    def _stuck(self, vendor: str) -> bool:
        child, give_up = self._last_child.get(vendor), time.monotonic() + DYING_SECONDS
        while child and child.lingers():
            if time.monotonic() > give_up:
                return True
            time.sleep(0.02)
        return False


def _unchanged(finding: Finding, changes: Changes) -> Finding:
    """For a probe that never said how its changes went: whatever stopped it stopped them too."""
    if not changes:
        return finding
    error = finding.error or ProbeError(Cause.NO_DRIVER, f"this node has no {finding.vendor} device to change")
    return finding._replace(change_error=error)
