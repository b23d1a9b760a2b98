"""Keeps a features file: when the labels change, and on each interval in case it has aged or been removed."""

from collections import Counter

from agent.core.actions import Emit, KeepFile, Log
from agent.core.events import FileDone
from agent.core.orders import Orders
from agent.core.pace import NEVER
from agent.publish.wanted import Wanted

MIN_INTERVAL = 0.5


class FileKeeper:
    is_worth_retrying = False

    def __init__(self, orders: Orders, emit: Emit) -> None:
        self._orders = orders
        self._emit = emit
        self._kept: Wanted | None = None
        self.patches = Counter({"success": 0, "error": 0})
        self.problems: list[str] = []
        self.is_up_to_date = False
        self.wake_at = NEVER

    def advance(self, wanted: Wanted | None, now: float) -> None:
        if wanted and (wanted is not self._kept or now >= self.wake_at):
            self._kept = wanted
            self._emit(KeepFile(wanted))
            if not self._orders.once:
                self.wake_at = now + max(MIN_INTERVAL, self._orders.interval)

    def done(self, event: FileDone) -> None:
        if event.error and event.error not in self.problems and not self._orders.once:
            self._emit(Log("warning", event.error))
        self.problems = [event.error] if event.error else []
        self.is_up_to_date = not event.error
        self.patches["error"] += bool(event.error)
        self.patches["success"] += event.wrote
