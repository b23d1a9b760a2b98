"""Which InstanceType to create next: one that Nodes ask for and nobody has made. None is ever updated or deleted."""

from collections import Counter

from agent.kube.errors import ApiError
from creator.instance_type import InstanceType
from creator.messages import CreateType, TypeWritten
from creator.pacing import Pacing, Warn
from creator.report import NodeReport


class TypePlan:
    def __init__(self, pacing: Pacing, warn: Warn) -> None:
        self._pacing = pacing
        self._warn = warn
        self._votes: Counter[InstanceType] = Counter()
        self._logged_disputes: set[tuple[InstanceType, ...]] = set()
        self.existing: set[str] = set()  # whoever wrote them
        self.results = Counter({"created": 0, "exists": 0, "error": 0})

    def node_changed(self, before: NodeReport, after: NodeReport) -> None:
        if before.types != after.types:
            self._votes -= Counter(before.types)
            self._votes += Counter(after.types)

    def sizes(self) -> dict[str, list[InstanceType]]:
        """For each name, the sizes that Nodes ask for, smallest first."""
        sizes: dict[str, list[InstanceType]] = {}
        for asked in sorted(self._votes):
            sizes.setdefault(asked.name, []).append(asked)
        return sizes

    def next_write(self, now: float) -> CreateType | None:
        sizes = self.sizes()
        for name, asked in sizes.items():
            self._log_dispute(name, tuple(asked))
        due = [name for name in sorted(sizes.keys() - self.existing) if self._pacing.is_due(name, now)]
        if not due:
            return None
        least_tried = min(due, key=self._pacing.tries)
        return CreateType(sizes[least_tried][0])

    def written(self, outcome: TypeWritten, now: float) -> None:
        self.existing.add(outcome.name)
        self.results["created" if outcome.created else "exists"] += 1
        self._pacing.wrote(outcome.name, now)

    def failed(self, write: CreateType, error: ApiError, now: float) -> None:
        self.results["error"] += 1
        self._pacing.failed(write.type.name, str(write), error, now)

    def _log_dispute(self, name: str, asked: tuple[InstanceType, ...]) -> None:
        if len(asked) > 1 and asked not in self._logged_disputes:
            self._logged_disputes.add(asked)
            sizes = " and ".join(each.size for each in asked)
            self._warn(f"Nodes disagree on {name} ({sizes}); a new type takes the smaller")
