"""Creates each InstanceType that Nodes ask for and nobody has made. It never updates or deletes one."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import Metric

from agent.errors import Failure
from agent.keys import Keys
from agent.kube.backoff import Backoff, patiently
from agent.kube.client import NODES, Client
from agent.kube.errors import ApiError
from agent.kube.follow import Follower
from agent.service import STUCK_SECONDS, Liveness, Sample, build_info, metric, start_threads
from creator.instance_type import INSTANCE_TYPES, InstanceType
from creator.views import Demand, Supply

SKIP_REASONS = ("damaged", "newer-schema", "invalid-name", "absurd-size")
log = logging.getLogger(__name__)


class MissingDefinition(Failure):
    def __init__(self) -> None:
        super().__init__("the InstanceType CRD is not installed: apply manifests/chart/crds/instancetypes.yaml")


class Creator:
    def __init__(self, client: Client, keys: Keys, dry_run: bool) -> None:
        self._client, self._dry_run, self._news = client, dry_run, threading.Event()
        self._demand, self._supply = Demand(keys, self._news), Supply(self._news)
        self._results = Counter({"created": 0, "exists": 0, "error": 0})
        self._disputes: set[tuple[InstanceType, ...]] = set()
        self._liveness = Liveness()

    def once(self) -> None:
        """Raises Failure."""
        self._list_types()
        patiently(lambda: self._demand.listed(self._client.items(NODES)))
        if errors := self._create_missing():
            raise errors[0]

    def run(self, stop: threading.Event) -> None:
        """Raises MissingDefinition at the start. It outlives every other fault of the API server."""
        try:
            self._list_types()
        except ApiError as error:
            log.warning("%s", error)
        views = (NODES, self._demand), (INSTANCE_TYPES, self._supply)
        self._liveness.threads = start_threads(
            (Follower(self._client, path, {}, view).run for path, view in views), stop
        )
        backoff = Backoff("create every InstanceType")
        while not stop.is_set():
            self._news.clear()
            errors = self._create_missing() if self.ready() else []
            if not errors and self.ready():
                backoff.succeeded()
            self._liveness.beat()
            self._news.wait(min(backoff.failed(errors[0]) if errors else STUCK_SECONDS, STUCK_SECONDS / 2))

    def healthy(self) -> bool:
        return self._liveness.holds()

    def ready(self) -> bool:
        return self._demand.current and self._supply.current

    def collect(self) -> Iterator[Metric]:
        sizes, skipped = self._demand.sizes(), self._demand.skipped()
        results: list[Sample] = [({"result": result}, count) for result, count in self._results.items()]
        reasons: list[Sample] = [({"reason": reason}, skipped[reason]) for reason in SKIP_REASONS]
        disputed = sum(len(asked) > 1 for asked in sizes.values())
        yield build_info()
        yield metric("creator_creates_total", "Tries to create an InstanceType.", results)
        yield metric("creator_skipped_nodes", "Nodes whose inventory cannot be used.", reasons)
        yield metric("creator_disputed_types", "Types whose size the Nodes disagree on.", [({}, disputed)])

    def _list_types(self) -> None:
        try:
            patiently(lambda: self._supply.listed(self._client.items(INSTANCE_TYPES)))
        except ApiError as error:
            raise MissingDefinition() if error.status == 404 else error from None

    def _create_missing(self) -> list[ApiError]:
        errors = []
        for name, asked in sorted(self._demand.sizes().items()):
            if len(asked) > 1 and tuple(asked) not in self._disputes:
                self._disputes.add(tuple(asked))
                sizes = " and ".join(each.size for each in asked)
                log.warning("Nodes disagree on %s (%s); a new type takes the smaller", name, sizes)
            if (
                name not in self._supply.awaited
                and name not in self._supply.names
                and (error := self._create(asked[0]))
            ):
                errors.append(error)
            self._liveness.beat()
        return errors

    def _create(self, wanted: InstanceType) -> ApiError | None:
        self._supply.awaited.add(wanted.name)
        if self._dry_run:
            print(f"would create {wanted.name}: {wanted.size}")
            return None
        try:
            patiently(lambda: self._client.create(INSTANCE_TYPES, wanted.manifest()), after=(429,))
        except ApiError as error:
            self._results["exists" if error.status == 409 else "error"] += 1
            if error.status == 409:  # an administrator or another copy came first
                return None
            self._supply.awaited.discard(wanted.name)
            return ApiError(error.status, f"{wanted.name}: {error}", error.retry_after)
        self._results["created"] += 1
        log.info("created InstanceType %s: %s", wanted.name, wanted.size)
        return None
