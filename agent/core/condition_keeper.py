"""Keeps the Node condition. The watch shows metadata alone, so the status is read when it may have changed."""

from random import Random

from agent.core.actions import Emit, Log, ReadStatus, WriteCondition
from agent.core.lane import Lane
from agent.core.node_view import NodeView
from agent.core.orders import Orders
from agent.core.pace import NEVER
from agent.inventory.model import Inventory
from agent.kube.errors import ApiError
from agent.kube.objects import Json, Metadata
from agent.publish.condition import Condition, stored_condition
from agent.publish.managed import writers_of_condition


class ConditionKeeper:
    def __init__(self, orders: Orders, condition_type: str, view: NodeView, emit: Emit, chance: Random) -> None:
        self._orders = orders
        self._type = condition_type
        self._view = view
        self._emit = emit
        self._stored: Json = {}
        self._stored_for: object = None  # the marks of the Node that it was read from
        self._writing: Condition | None = None
        self._shown: Condition | None = None
        self.lane = Lane("the condition", emit, chance, is_optional=True, once=orders.once)
        self.wake_at = NEVER

    def advance(self, inventory: Inventory | None, now: float) -> None:
        """`inventory` is None while there is nothing to say, or a patch of the labels is on its way."""
        self.wake_at = NEVER
        node = self._view.current
        if node is None or inventory is None or self.lane.is_busy:
            return
        wanted = Condition.of(inventory, self._type)
        is_known = self._marks(node) == self._stored_for
        is_right = is_known and wanted.is_stored_as(self._stored)
        self.lane.seen(intact=is_right, now=now)
        if is_right:
            return
        if now < self.lane.opens_at(wanted):
            self.wake_at = self.lane.opens_at(wanted)
        elif not is_known:
            self.lane.is_busy = True
            self._emit(ReadStatus())
        elif self._orders.dry_run:
            self._show(wanted)
        else:
            self._write(wanted)

    def done(self, outcome: Json | ApiError, now: float) -> None:
        written = self._writing
        self._writing = None
        self.lane.is_busy = False
        if isinstance(outcome, ApiError):
            self.lane.failed(outcome, now)
            if not outcome.refused:
                self._stored_for = None  # it may have been applied
            return
        self._view.see(outcome["metadata"])
        self._stored = stored_condition(outcome, self._type)
        self._stored_for = self._marks(outcome["metadata"])
        if written:
            self.lane.succeeded(written, now, stuck=written.is_stored_as(self._stored))
            self._emit(Log("info", f"set the condition {self._type} to {written.status}"))

    def _marks(self, node: Metadata) -> object:
        return node.get("uid"), writers_of_condition(node, self._type)

    def _write(self, wanted: Condition) -> None:
        keeps_its_status = self._stored.get("status") == wanted.status
        self._writing = wanted
        self.lane.is_busy = True
        self._emit(WriteCondition(wanted, since=self._stored.get("lastTransitionTime") if keeps_its_status else None))

    def _show(self, wanted: Condition) -> None:
        if wanted != self._shown:
            self._emit(Log("info", f"would set the condition {self._type} to {wanted.status}"))
        self._shown = wanted
