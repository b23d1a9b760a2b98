"""The one owner of the agent's state. It passes each event to the part that it concerns, then lets all parts act."""

from random import Random
from typing import TYPE_CHECKING, NamedTuple

from agent.core import events
from agent.core.actions import Action, Log
from agent.core.file_keeper import FileKeeper
from agent.core.node_keeper import NodeKeeper
from agent.core.orders import Orders
from agent.core.pace import NEVER
from agent.core.scanning import Scanning
from agent.inventory.expected import expected_count
from agent.inventory.ledger import Ledger, Snapshot
from agent.inventory.stored import recover
from agent.kube.objects import Metadata
from agent.publish.wanted import Wanted
from probes import Cause
from probes.child import Changes
from probes.finding import Finding

if TYPE_CHECKING:
    from agent.core.pool import Pool

FIRST_LOOK_SECONDS = 10.0  # the Node may say that a probe must rest, so none runs before it is read or this has passed


class Status(NamedTuple):
    """What other threads may know. It never changes, so they need no lock."""

    snapshot: Snapshot | None
    is_up_to_date: bool
    patches: dict[str, int]


class Core:
    """Call `decide` with each event, and with a `Tick` at `wake_at`. Times are seconds on any steady clock."""

    def __init__(self, orders: Orders, now: float, chance: Random) -> None:
        self._orders = orders
        self._actions: list[Action] = []
        emit = self._actions.append
        self._ledger = Ledger(orders.presets, orders.settings.excludes, orders.settings.expect)
        self._scanning = Scanning(orders, self._ledger, self._hear, emit, chance)
        self._pool = self._make_pool(chance)
        self.keeper: NodeKeeper | FileKeeper
        if orders.node_name:
            self.keeper = NodeKeeper(orders, orders.node_name, emit, chance)
            self._probes_wait_until = now + FIRST_LOOK_SECONDS
        else:
            self.keeper = FileKeeper(orders, emit)
            self._probes_wait_until = now
            self._ledger.recover(recover(orders.stored_inventory))
        self._may_probe = False
        self._node: Metadata | None = None  # the last that was looked at
        self._expected_label: str | None = None
        self._answers_seen: int | None = None
        self._causes_logged: dict[str, Cause | None] = {}
        self._snapshot: Snapshot | None = None
        self._wanted: Wanted | None = None

    @property
    def wake_at(self) -> float:
        first_look = NEVER if self._may_probe else self._probes_wait_until
        return min(first_look, self._scanning.wake_at, self.keeper.wake_at)

    @property
    def status(self) -> Status:
        return Status(self._snapshot, self.keeper.is_up_to_date, dict(self.keeper.patches))

    def decide(self, event: events.Event, now: float) -> list[Action]:
        self._take(event, now)
        self._may_probe = self._may_probe or now >= self._probes_wait_until
        if self._may_probe:
            self._scanning.advance(now)
        self._conclude()
        self.keeper.advance(self._wanted, now)
        actions = list(self._actions)
        self._actions.clear()
        return actions

    def _take(self, event: events.Event, now: float) -> None:
        if isinstance(event, events.BusSeen):
            self._scanning.see_bus(event.functions, now)
        elif isinstance(event, events.ProbeAnswered):
            self._scanning.answered(event.ticket, event.finding, now)
        elif isinstance(event, events.KernelSpoke):
            self._scanning.kernel_spoke(event.clues, now)
        elif isinstance(event, events.FileDone) and isinstance(self.keeper, FileKeeper):
            self.keeper.done(event)
        elif isinstance(event, events.NodeEvent) and isinstance(self.keeper, NodeKeeper):
            self.keeper.take(event, now)
            view = self.keeper.view
            self._may_probe = self._may_probe or view.was_listed
            if view.node and view.node is not self._node:
                self._read_node(view.node, now)

    def _read_node(self, node: Metadata, now: float) -> None:
        """A Node tells the agent four things: whether to rest, how many to expect, which layout, and the past."""
        keys = self._orders.settings.keys
        labels = node.get("labels") or {}
        self._scanning.see_labels(labels, now)
        self._expect(labels.get(keys.expected_count))
        if self._node is None:  # only the first stored inventory counts: after that, this run knows better
            self._ledger.recover(recover(keys.inventory_of(node)))
            self._answers_seen = None
            if self._pool:
                self._pool.recover(keys.inventory_of(node))
        if self._pool and self._pool.see_label(labels.get(keys.vnpu_layout)) and not self._orders.once:
            self._scanning.look_again(self._pool.vendor, now)
        self._node = node

    def _expect(self, label: str | None) -> None:
        if label == self._expected_label:
            return
        self._expected_label = label
        self._answers_seen = None
        expected = self._orders.settings.expect
        try:
            expected = expected if label is None else expected_count(label)
        except ValueError as error:
            key = self._orders.settings.keys.expected_count
            self._actions.append(Log("warning", f"ignoring the label {key}={label}: {error}"))
        self._ledger.expect(expected)

    def _hear(self, finding: Finding, believed: bool, now: float) -> Changes:
        if not self._pool or finding.vendor != self._pool.vendor or not isinstance(self.keeper, NodeKeeper):
            return ()
        return self._pool.hear(finding, believed, now, label_is_current=self.keeper.view.current is not None)

    def _conclude(self) -> None:
        """Works out what is wanted. The same object stands for as long as nothing changes."""
        if self._answers_seen != self._scanning.answers and self._scanning.all_heard:
            self._answers_seen = self._scanning.answers
            self._snapshot = self._ledger.snapshot()
            self._log_failures(self._snapshot)
        if self._snapshot is None:
            return
        inventory = self._snapshot.inventory
        layout = self._pool.status if self._pool else None
        if not self._wanted or (self._wanted.inventory, self._wanted.layout) != (inventory, layout):
            settings = self._orders.settings
            self._wanted = Wanted.of(inventory, settings.keys, settings.profiles, layout)

    def _log_failures(self, snapshot: Snapshot) -> None:
        if self._orders.once:
            return  # its exit says it
        for report in snapshot.probes:
            if report.cause == self._causes_logged.get(report.vendor):
                continue
            self._causes_logged[report.vendor] = report.cause
            if report.cause:
                self._actions.append(
                    Log("warning", f"the {report.vendor} probe failed ({report.cause}): {report.error}")
                )
            else:
                self._actions.append(Log("info", f"the {report.vendor} probe no longer fails"))

    def _make_pool(self, chance: Random) -> "Pool | None":
        if self._orders.layouts is None:
            return None
        from agent.core.pool import Pool  # few nodes need it, and every module costs resident memory

        return Pool(self._orders, self._orders.layouts, self._actions.append, chance)
