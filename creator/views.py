"""What the Nodes ask for and what exists, each kept current by a list and a watch. No Node is kept whole."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable

from agent.inventory.summary import BadAnnotation
from agent.keys import Keys
from agent.kube.client import Json
from creator.instance_type import InstanceType, types_for

log = logging.getLogger(__name__)


class Demand:
    """Sets `news` when a type or a size is asked for that no Node asked for before."""

    def __init__(self, keys: Keys, news: threading.Event) -> None:
        self._keys, self._news, self._lock = keys, news, threading.Lock()
        self._by_node: dict[str, frozenset[InstanceType]] = {}
        self._votes: Counter[InstanceType] = Counter()
        self._skipped: dict[str, tuple[str, str]] = {}
        self.current = False

    def sizes(self) -> dict[str, list[InstanceType]]:
        """For each name, the sizes that Nodes ask for, smallest first."""
        with self._lock:
            asked = sorted(+self._votes)
        sizes: dict[str, list[InstanceType]] = {}
        for each in asked:
            sizes.setdefault(each.name, []).append(each)
        return sizes

    def skipped(self) -> Counter[str]:
        with self._lock:
            return Counter(kind for kind, _ in self._skipped.values())

    def listed(self, objects: Iterable[Json]) -> None:
        self.current, gone = False, set(self._by_node)  # a smaller size may be on a later page
        for node in objects:
            self.changed(node, deleted=False)
            gone.discard(node["name"])
        for name in gone:
            self.changed({"name": name}, deleted=True)
        self.current = True
        self._news.set()

    def changed(self, metadata: Json, deleted: bool) -> None:
        name = metadata["name"]
        with self._lock:
            self._votes.subtract(self._by_node.pop(name, ()))
            complaint = self._skipped.pop(name, None)
            if deleted:
                return
            try:
                self._by_node[name] = types_for(metadata, self._keys)
            except BadAnnotation as error:
                self._by_node[name], self._skipped[name] = frozenset(), (error.kind, str(error))
                if complaint != self._skipped[name]:
                    log.warning("skipping Node %s (%s): %s", name, error.kind, error)
            if not all(self._votes[each] for each in self._by_node[name]):
                self._news.set()
            self._votes.update(self._by_node[name])

    def watching(self) -> None:
        pass

    def lost(self) -> None:
        self.current = False


class Supply:
    """The names of the types that exist, whoever wrote them. Sets `news` when one may have gone."""

    def __init__(self, news: threading.Event) -> None:
        self._news = news
        self.names: set[str] = set()
        self.awaited: set[str] = set()  # created, and not yet seen on the watch
        self.current = False

    def listed(self, objects: Iterable[Json]) -> None:
        self.names, self.awaited, self.current = {each["name"] for each in objects}, set(), True
        self._news.set()

    def changed(self, metadata: Json, deleted: bool) -> None:
        (self.names.discard if deleted else self.names.add)(metadata["name"])
        self.awaited.discard(metadata["name"])
        if deleted:
            self._news.set()

    def watching(self) -> None:
        pass

    def lost(self) -> None:
        self.current = False
