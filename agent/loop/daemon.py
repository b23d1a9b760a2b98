"""The running agent. One thread owns the core. The others wait on the world, and only post events to it."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from random import Random
from typing import NamedTuple

from agent.core import actions, events
from agent.core.core import Core, Status
from agent.core.orders import Orders
from agent.loop.bus_watch import BusWatch
from agent.loop.kernel_watch import follow_kernel_log
from agent.loop.outlets import NodeOutlet, Outlet, keep_file, tell
from agent.publish.features_file import FeaturesFile
from agent.service import Liveness
from probes.prober import Prober

LONGEST_SLEEP = 30.0  # so that an idle loop still shows that it is alive


class Report(NamedTuple):
    """Replaced whole, so the threads that serve metrics need no lock."""

    status: Status
    last_scan: float  # on the wall clock


class Daemon:
    def __init__(self, orders: Orders, prober: Prober, outlet: Outlet, kernel_log: str) -> None:
        self._orders = orders
        self._prober = prober
        self._outlet = outlet
        self._kernel_log = kernel_log
        self._bus = BusWatch(orders.settings.machine.sysfs, orders.probes)
        self._core = Core(orders, time.monotonic(), Random())
        self._inbox: SimpleQueue[events.Event | Exception] = SimpleQueue()
        self._liveness = Liveness()
        self.report = Report(self._core.status, last_scan=0.0)

    def is_healthy(self) -> bool:
        """No probe and no API call runs on the loop's thread, so neither can make this false."""
        return self._liveness.holds()

    def is_ready(self) -> bool:
        return self.report.status.is_up_to_date

    def run(self) -> None:
        """For ever, or until a thread fails: then it raises that thread's exception."""
        self._inbox.put(events.BusSeen(self._bus.functions))
        self._start_listening()
        while True:
            event = self._next_event()
            for action in self._core.decide(event, time.monotonic()):
                self._perform(action)
            self._publish_report()
            self._liveness.beat()

    def _start_listening(self) -> None:
        post = self._inbox.put
        self._in_background(lambda: self._bus.run(self._orders.interval, post))
        self._in_background(lambda: follow_kernel_log(self._kernel_log, post))
        self._in_background(self._relay_answers)
        if isinstance(outlet := self._outlet, NodeOutlet):
            self._in_background(lambda: outlet.api.watch(post))
            self._in_background(outlet.events.run)

    def _relay_answers(self) -> None:
        for ticket, finding in self._prober.answers():
            self._bus.post_after_a_look(events.ProbeAnswered(ticket, finding))

    def _next_event(self) -> events.Event:
        seconds = min(self._core.wake_at - time.monotonic(), LONGEST_SLEEP)
        try:
            event = self._inbox.get(timeout=max(0.0, seconds))
        except Empty:
            return events.Tick()
        if isinstance(event, Exception):
            raise event
        return event

    def _perform(self, action: actions.Action) -> None:
        """Nothing here waits for a probe or for the API server."""
        outlet = self._outlet
        if isinstance(action, actions.StartProbe):
            self._prober.start(action.ticket, action.finding, action.changes)
        elif isinstance(action, actions.CancelProbe):
            self._prober.cancel(action.vendor)
        elif isinstance(action, actions.Log | actions.ShowPatch):
            tell(action)
        elif isinstance(action, actions.KeepFile):
            assert isinstance(outlet, FeaturesFile)
            self._inbox.put(keep_file(outlet, action))
        elif isinstance(action, actions.Announce):
            assert isinstance(outlet, NodeOutlet)
            outlet.events.send_later(action)
        else:
            assert isinstance(outlet, NodeOutlet)
            self._in_background(lambda: self._inbox.put(outlet.api.perform(action)))

    def _publish_report(self) -> None:
        status = self._core.status
        has_scanned = status.snapshot is not self.report.status.snapshot
        self.report = Report(status, time.time() if has_scanned else self.report.last_scan)

    def _in_background(self, task: Callable[[], None]) -> None:
        def run() -> None:
            try:
                task()
            except Exception as error:
                self._inbox.put(error)

        threading.Thread(target=run, daemon=True).start()  # a daemon, so that an exit never waits for a socket
