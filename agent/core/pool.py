"""Holds the node's chips to the vNPU layout that its label names: reports always, and acts only when told to."""

from random import Random

from agent.core.actions import Emit, Log
from agent.core.orders import Orders
from agent.core.pace import Pace
from agent.inventory.model import LayoutStatus
from agent.inventory.stored import stored_layout
from agent.vnpu.pool import VENDOR, Layouts, LayoutState, Verdict, judge
from probes.child import Changes
from probes.finding import Finding

FIRST_WAIT = 90.0
LONGEST_WAIT = 3600.0


class Pool:
    vendor = VENDOR

    def __init__(self, orders: Orders, layouts: Layouts, emit: Emit, chance: Random) -> None:
        self._orders = orders
        self._layouts = layouts
        self._emit = emit
        self._pace = Pace(chance)
        self._name: str | None = None
        self._believed: Finding | None = None
        self._failure: str | None = None  # why the last change failed
        self.status: LayoutStatus | None = None

    def recover(self, annotation: str | None) -> None:
        stored = stored_layout(annotation)
        if stored and stored.state in list(LayoutState):
            self.status = stored

    def see_label(self, name: str | None) -> bool:
        """Returns whether it names another layout, so that the chips are worth a fresh look."""
        is_new = name != self._name
        if is_new:
            self._name = name
            self._failure = None
            self._pace.reset()
        if not name or (self.status and self.status.name != name):
            self.status = None
        if name and not self.status:
            self._report(name, self._judge(name))
        return is_new and bool(name)

    def hear(self, finding: Finding, believed: bool, now: float, label_is_current: bool) -> Changes:
        """Takes a fresh answer, and returns the changes to make."""
        if finding.change_error:
            self._failure = str(finding.change_error)
            self._emit(Log("warning", f"the vNPU layout could not be applied: {self._failure}"))
        if believed:
            self._believed = finding._replace(change_error=None)
        if not self._name or not believed:
            return ()
        verdict = self._judge(self._name)
        self._report(self._name, verdict)
        if now < self._pace.not_before:
            return ()
        if verdict.state == LayoutState.APPLIED:
            self._pace.reset()
        if not verdict.changes or not self._may_act(label_is_current):
            return ()
        # Every try counts until the layout has stood for a while: something may be undoing it.
        self._pace.failed(now, FIRST_WAIT, LONGEST_WAIT)
        self._emit(Log("info", f"changing vNPUs to match the layout {self._name}: {verdict.reason}"))
        return verdict.changes

    def _may_act(self, label_is_current: bool) -> bool:
        has_had_its_try = self._orders.once and self._pace.failures > 0
        return self._orders.may_split and label_is_current and not self._orders.dry_run and not has_had_its_try

    def _judge(self, name: str) -> Verdict:
        if self._believed is None:
            return Verdict(LayoutState.UNKNOWN, "the chips have not been read yet", unread=True)
        return judge(self._orders.presets, self._layouts, name, self._believed)

    def _report(self, name: str, verdict: Verdict) -> None:
        if verdict.unread and self.status:
            return
        if verdict.state == LayoutState.APPLIED:
            self._failure = None
        if self._failure and verdict.state == LayoutState.DIFFERS:
            self.status = LayoutStatus(name, LayoutState.FAILED.value, self._failure)
        else:
            self.status = LayoutStatus(name, verdict.state.value, verdict.reason)
