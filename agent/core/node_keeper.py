"""Keeps the agent's Node equal to what is wanted, whichever of the two changes."""

from collections import Counter
from random import Random

from agent.core import events
from agent.core.actions import Emit
from agent.core.announcer import Announcer
from agent.core.condition_keeper import ConditionKeeper
from agent.core.lane import Lane
from agent.core.node_view import NodeView
from agent.core.orders import Orders
from agent.core.pace import NEVER
from agent.core.writer import NO_ROOM, Writer
from agent.publish.patch import Part
from agent.publish.wanted import Wanted


class NodeKeeper:
    def __init__(self, orders: Orders, name: str, emit: Emit, chance: Random) -> None:
        self._orders = orders
        self._emit = emit
        self.view = NodeView(name, emit, chance)
        self._writer = Writer(orders, self.view, emit, chance)
        self._announcer: Announcer | None = None
        self._condition: ConditionKeeper | None = None
        if orders.condition:
            self._condition = ConditionKeeper(orders, orders.condition, self.view, emit, chance)
        self._uid: str | None = None
        self.is_up_to_date = False

    @property
    def patches(self) -> Counter[str]:
        return self._writer.patches

    @property
    def wake_at(self) -> float:
        return min(self.view.wake_at, self._writer.wake_at, self._condition.wake_at if self._condition else NEVER)

    @property
    def failing_lanes(self) -> dict[str, Lane]:
        lanes: dict[str, Lane] = {part.value: lane for part, lane in self._writer.lanes.items()}
        if self._condition:
            lanes["the condition"] = self._condition.lane
        return {subject: lane for subject, lane in lanes.items() if lane.error}

    @property
    def problems(self) -> list[str]:
        """Why the Node is not all that it should be."""
        problems = [f"cannot write {subject}: {lane.error}" for subject, lane in self.failing_lanes.items()]
        if self._writer.differences and not problems and not self._orders.dry_run:
            problems = [f"could not write {part}" for part in self._writer.differences]
        return problems if self._writer.has_room else [*problems, NO_ROOM]

    @property
    def is_worth_retrying(self) -> bool:
        return self.wake_at < NEVER and any(lane.is_worth_retrying for lane in self.failing_lanes.values())

    def take(self, event: events.NodeEvent, now: float) -> None:
        match event:
            case events.NodeListed(node=node):
                self.view.listed(node)
                for lane in self.failing_lanes.values():
                    lane.server_is_back()
            case events.NodeChanged(node=node, deleted=deleted):
                self.view.see(node, deleted)
            case events.WatchBegan():
                self.view.is_watched = True
            case events.WatchLost():
                self.view.lost()
            case events.PatchDone(ticket=ticket, outcome=outcome):
                self._writer.done(ticket, outcome, now)
            case events.NodeRead(outcome=outcome):
                self.view.was_read(outcome, now)
            case events.StatusDone(outcome=whole_node) if self._condition:
                self._condition.done(whole_node, now)
        self._meet_node()

    def advance(self, wanted: Wanted | None, now: float) -> None:
        self.view.advance(now)
        sent = self._writer.advance(wanted, now)
        node = self.view.current
        if node and wanted and self._announcer and not self._orders.dry_run:
            if Part.LABELS in sent:
                self._announcer.offered(wanted)
            is_settled = not (self._writer.is_busy or self.view.is_doubted) and self._writer.is_up_to_date
            self._announcer.see(node, wanted, is_settled)
        if self._condition:
            # It would raise the Node's version under a patch that depends on it.
            self._condition.advance(wanted.inventory if wanted and not self._writer.is_busy else None, now)
        self.is_up_to_date = bool(node and wanted and self.view.is_watched and self._writer.is_up_to_date)

    def _meet_node(self) -> None:
        node = self.view.node
        if node is None:
            return
        if self._announcer is None:
            self._announcer = Announcer(node, self._orders.settings.keys, self._emit)
        elif node.get("uid") != self._uid:
            self._writer.start_afresh()
        self._uid = node.get("uid")
