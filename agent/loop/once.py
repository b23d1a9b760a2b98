"""`run --once`: the same core as in the running agent, driven one step at a time with no thread."""

import time
from collections import deque
from random import Random

from agent.core import actions, events
from agent.core.core import Core
from agent.core.orders import Orders
from agent.inventory.ledger import Snapshot
from agent.kube.backoff import patiently
from agent.loop.outlets import NodeOutlet, Outlet, keep_file, tell
from agent.publish.features_file import FeaturesFile
from probes.bus import read_bus
from probes.catalog import wanted_by
from probes.runner import Runner


class SinglePass:
    def __init__(self, orders: Orders, runner: Runner, outlet: Outlet) -> None:
        self._orders = orders
        self._runner = runner
        self._outlet = outlet
        self._core = Core(orders, time.monotonic(), Random())
        self._inbox: deque[events.Event] = deque()
        self._tickets: dict[str, int] = {}  # of the probes that run, by vendor
        self._announcements: list[actions.Announce] = []

    def run(self) -> tuple[Snapshot, list[str]]:
        """What was found, and why the Node or the file is not up to date. Raises ApiError if the Node is unreadable."""
        outlet = self._outlet
        self._inbox.append(
            events.BusSeen(read_bus(self._orders.settings.machine.sysfs, wanted_by(self._orders.probes)))
        )
        if isinstance(outlet, NodeOutlet):
            self._inbox.append(events.NodeListed(patiently(outlet.api.read)))

        while self._inbox or self._collect_answers() or self._wait_to_retry():
            for action in self._core.decide(self._inbox.popleft(), time.monotonic()):
                self._perform(action)

        if isinstance(outlet, NodeOutlet):
            for announcement in self._announcements:  # last, so that a slow Event holds nothing up
                outlet.events.send_now(announcement)
        snapshot = self._core.status.snapshot
        assert snapshot
        return snapshot, self._core.keeper.problems

    def _collect_answers(self) -> bool:
        findings = self._runner.collect_all()
        if findings and isinstance(self._outlet, NodeOutlet):
            # The scan took time, and what others wrote meanwhile decides what is ours.
            self._inbox.append(events.NodeChanged(patiently(self._outlet.api.read)))
        for finding in findings:
            self._inbox.append(events.ProbeAnswered(self._tickets.pop(finding.vendor), finding))
        return bool(findings)

    def _wait_to_retry(self) -> bool:
        if not self._core.keeper.is_worth_retrying:
            return False
        time.sleep(max(0.0, self._core.wake_at - time.monotonic()))
        self._inbox.append(events.Tick())
        return True

    def _perform(self, action: actions.Action) -> None:
        outlet = self._outlet
        if isinstance(action, actions.StartProbe):
            self._tickets[action.finding.vendor] = action.ticket
            self._runner.start(action.finding, changes=action.changes)
        elif isinstance(action, actions.CancelProbe):
            self._runner.cancel(action.vendor)
        elif isinstance(action, actions.Log | actions.ShowPatch):
            tell(action)
        elif isinstance(action, actions.KeepFile):
            assert isinstance(outlet, FeaturesFile)
            self._inbox.append(keep_file(outlet, action))
        elif isinstance(action, actions.Announce):
            self._announcements.append(action)
        else:
            assert isinstance(outlet, NodeOutlet)
            self._inbox.append(outlet.api.perform(action))
