"""All that the creator knows and decides. It has no clock and no I/O: it is told events, and asked for writes."""

from collections import Counter
from typing import NamedTuple

from creator import messages
from creator.fence_limit import FenceLimit
from creator.fence_plan import FencePlan, FenceStatus
from creator.messages import ChangeFence, CreateType, Event, Watched, Write
from creator.pacing import Pacing, Warn
from creator.report import NodeReport
from creator.type_plan import TypePlan


class Status(NamedTuple):
    """A copy of what the health checks and the metrics show, which another thread may read."""

    ready: bool
    creates: dict[str, int]
    skipped: Counter[str]
    disputed_types: int
    fence: FenceStatus
    fence_writes: dict[str, int]


class Core:
    def __init__(self, fence_limit: FenceLimit | None, warn: Warn, retry: bool = True) -> None:
        """With no limit there is no fence."""
        self._warn = warn
        self._types = TypePlan(Pacing(warn, retry), warn)
        self._fence = FencePlan(fence_limit, Pacing(warn, retry), warn) if fence_limit else None
        self._reports: dict[str, NodeReport] = {}
        self._skipped: Counter[str] = Counter()
        self._listed: set[Watched] = set()
        self._watching: set[Watched] = set()

    def handle(self, event: Event, now: float) -> None:
        match event:
            case messages.NodesListed(reports=reports):
                self._nodes_listed(reports, now)
            case messages.NodeSeen(report=report):
                self._node_seen(report, now)
            case messages.NodeDeleted(name=name):
                self._node_deleted(name, now)
            case messages.TypesListed(names=names):
                self._types.existing = names
                self._listed.add(Watched.TYPES)
            case messages.TypeSeen(name=name, deleted=True):
                self._types.existing.discard(name)
            case messages.TypeSeen(name=name):
                self._types.existing.add(name)
            case messages.Watching(what=what):
                self._watching.add(what)
            case messages.WatchLost(what=what):
                self._listed.discard(what)
                self._watching.discard(what)
            case outcome:
                self._write_ended(outcome, now)

    def next_write(self, now: float) -> Write | None:
        """One at a time: its outcome must be handled before the next is asked for."""
        if Watched.NODES not in self._listed:
            return None
        if self._fence and (change := self._fence.next_write(now)):
            return change
        return self._types.next_write(now) if Watched.TYPES in self._listed else None

    def status(self) -> Status:
        return Status(
            ready=self._watching == set(Watched),
            creates=dict(self._types.results),
            skipped=self._skipped.copy(),
            disputed_types=sum(len(asked) > 1 for asked in self._types.sizes().values()),
            fence=self._fence.status() if self._fence else FenceStatus(),
            fence_writes=dict(self._fence.results) if self._fence else {},
        )

    def _write_ended(self, outcome: messages.Outcome, now: float) -> None:
        match outcome:
            case messages.TypeWritten():
                self._types.written(outcome, now)
            case messages.FenceWritten() if self._fence:
                self._fence.written(outcome, now)
            case messages.WriteFailed(write=CreateType() as write, error=error):
                self._types.failed(write, error, now)
            case messages.WriteFailed(write=ChangeFence() as write, error=error) if self._fence:
                self._fence.failed(write, error, now)

    def _nodes_listed(self, reports: list[NodeReport], now: float) -> None:
        for name in self._reports.keys() - {report.name for report in reports}:
            self._node_deleted(name, now)
        for report in reports:
            self._node_seen(report, now)
        self._listed.add(Watched.NODES)

    def _node_seen(self, report: NodeReport, now: float) -> None:
        before = self._reports.get(report.name, NodeReport(report.name))
        self._reports[report.name] = report
        self._types.node_changed(before, report)
        if self._fence:
            self._fence.node_changed(before, report, now)
        if before.complaint == report.complaint:
            return
        if before.complaint:
            self._skipped[before.complaint.kind] -= 1
        if report.complaint:
            self._skipped[report.complaint.kind] += 1
            self._warn(f"skipping Node {report.name} ({report.complaint.kind}): {report.complaint.message}")

    def _node_deleted(self, name: str, now: float) -> None:
        self._node_seen(NodeReport(name), now)
        del self._reports[name]
        if self._fence:
            self._fence.node_deleted(name)
