"""Which fence to raise or lift next, within the limit."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from agent.kube.errors import ApiError
from creator.fence_limit import FenceLimit
from creator.messages import ChangeFence, FenceWritten, Step
from creator.pacing import Pacing, Warn
from creator.report import NodeReport

# A Node that keeps falling ill must stay well for longer each time before its fence is lifted.
FREE_LIFTS = 2
FIRST_HOLD = 30.0
LONGEST_HOLD = 1800.0
FORGET_LIFTS_AFTER = 7200.0


class FenceStatus(NamedTuple):
    fenced: int = 0
    limit: int = 0
    waiting: int = 0  # degraded, and not fenced


class _Lifts(NamedTuple):
    number: int = 0
    last: float = 0.0

    @property
    def hold(self) -> float:
        if self.number < FREE_LIFTS:
            return 0.0
        return min(FIRST_HOLD * 2.0 ** min(self.number - FREE_LIFTS, 16), LONGEST_HOLD)


class FencePlan:
    def __init__(self, limit: FenceLimit, pacing: Pacing, warn: Warn) -> None:
        self._limit = limit
        self._pacing = pacing
        self._warn = warn
        self._with_accelerators = 0
        self._degraded: dict[str, None] = {}  # in the order in which they fell ill
        # The watch can lag, so only the writer's own look at a Node takes it out of this set. That keeps the limit.
        self._fenced: set[str] = set()
        self._unchecked: set[str] = set()  # fenced, and changed since: the watch does not show taints
        self._well_since: dict[str, float] = {}
        self._lifts: dict[str, _Lifts] = {}
        self._warned_of_limit = False
        self.results = Counter({"fenced": 0, "lifted": 0, "error": 0})

    def node_changed(self, before: NodeReport, after: NodeReport, now: float) -> None:
        self._with_accelerators += after.has_accelerators - before.has_accelerators
        self._note_health(after.name, after.degraded, now)
        if after.fenced or after.name in self._fenced:
            self._may_be_fenced(after.name)

    def node_deleted(self, name: str) -> None:
        self._lifts.pop(name, None)
        self._well_since.pop(name, None)

    def status(self) -> FenceStatus:
        limit = self._limit.nodes(self._with_accelerators)
        return FenceStatus(fenced=len(self._fenced), limit=limit, waiting=len(self._degraded.keys() - self._fenced))

    def next_write(self, now: float) -> ChangeFence | None:
        status = self.status()
        recovered = [name for name in self._fenced if self._has_recovered(name, now)]
        waiting = [name for name in self._degraded if name not in self._fenced] if status.fenced < status.limit else []
        if not recovered:  # or a place is about to come free
            self._log_limit(status)
        # Lifts come first, because each frees a place.
        candidates = {Step.LIFT: sorted(recovered), Step.RAISE: waiting, Step.REPAIR: sorted(self._unchecked)}
        for step, names in candidates.items():
            if name := self._least_tried(step, names, now):
                return ChangeFence(step, name)
        return None

    def written(self, outcome: FenceWritten, now: float) -> None:
        name = outcome.node
        self._note_health(name, outcome.degraded, now)
        self._unchecked.discard(name)
        if outcome.changed:
            self._pacing.wrote(_subject(Step.RAISE if outcome.fenced else Step.LIFT, name), now)
            self.results["fenced" if outcome.fenced else "lifted"] += 1
            self._count_lifts(name, lifted=not outcome.fenced, now=now)
        if outcome.fenced:
            self._fenced.add(name)
        else:
            self._fenced.discard(name)

    def failed(self, write: ChangeFence, error: ApiError, now: float) -> None:
        self.results["error"] += 1
        self._pacing.failed(_subject(write.step, write.node), str(write), error, now)
        if not error.refused:  # only the reply may have been lost
            self._may_be_fenced(write.node)

    def _may_be_fenced(self, name: str) -> None:
        self._fenced.add(name)
        self._unchecked.add(name)

    def _note_health(self, name: str, degraded: bool, now: float) -> None:
        if degraded:
            self._degraded[name] = None
        elif name in self._degraded:
            del self._degraded[name]
            self._well_since[name] = now

    def _has_recovered(self, name: str, now: float) -> bool:
        if name in self._degraded:
            return False
        return name not in self._lifts or now >= self._well_since.get(name, 0.0) + self._lifts[name].hold

    def _count_lifts(self, name: str, lifted: bool, now: float) -> None:
        lifts = self._lifts.get(name, _Lifts())
        if lifted:
            self._lifts[name] = _Lifts(lifts.number + 1, now)
        elif now >= lifts.last + FORGET_LIFTS_AFTER:
            self._lifts.pop(name, None)

    def _least_tried(self, step: Step, names: Iterable[str], now: float) -> str | None:
        due = (name for name in names if self._pacing.is_due(_subject(step, name), now))
        return min(due, key=lambda name: self._pacing.tries(_subject(step, name)), default=None)

    def _log_limit(self, status: FenceStatus) -> None:
        if not status.waiting:
            self._warned_of_limit = False
        elif status.fenced >= status.limit and not self._warned_of_limit:
            self._warned_of_limit = True
            self._warn(
                f"the fence is at its limit of {status.limit}, and leaves {status.waiting} of the degraded Nodes open "
                "to new pods: look for one cause before you raise --fence-limit"
            )


def _subject(step: Step, name: str) -> str:
    """Lifts are paced apart, so that a Node that falls ill again right after one is fenced at once."""
    return f"the lifting of the fence on Node {name}" if step == Step.LIFT else f"the fence on Node {name}"
