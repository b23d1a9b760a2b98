"""The creator's core, observers and writer, on a made-up clock and an API server in memory whose watch can lag."""

import copy
from collections import deque

from agent.keys import Keys
from agent.kube.errors import ApiError
from creator.core import Core
from creator.fence_limit import fence_limit
from creator.observers import NodeObserver, TypeObserver
from creator.writer import Writer
from tests.creator.nodes import FENCE, FENCED, OTHER_TAINT, state
from tests.support.cluster import PLATFORM

MOST_WRITES_A_SECOND = 1000  # more is a loop


class Server:
    """`fault(name)` decides a write's fate: None, an HTTP status, "lost reply", or "undone" as by a webhook."""

    def __init__(self):
        self.nodes = {}
        self.types = {}
        self.unseen = deque()  # what the watch has yet to deliver
        self.writes = []
        self.fault = lambda name: None
        self.most_fenced = 0

    def add(self, name, labels, annotations=()):
        metadata = {"name": name, "labels": PLATFORM | labels, "annotations": dict(annotations), "resourceVersion": "1"}
        self.nodes[name] = {"metadata": metadata, "spec": {"taints": [OTHER_TAINT]}}
        self.edit(name)

    def delete(self, name):
        self.unseen.append((self.nodes.pop(name)["metadata"], True))

    def edit(self, name, labels=(), taints=None):
        node = self.nodes[name]
        merged = node["metadata"]["labels"] | dict(labels)
        node["metadata"]["labels"] = {key: value for key, value in merged.items() if value is not None}
        if taints is not None:
            node["spec"]["taints"] = taints
        self.unseen.append((dict(node["metadata"]), False))
        self.most_fenced = max(self.most_fenced, len(self.tainted()))

    def set_state(self, name, to):
        self.edit(name, state(to))

    def tainted(self):
        return {name for name, node in self.nodes.items() if FENCE in node["spec"]["taints"]}

    def labelled(self, key=FENCED, value="true"):
        return {name for name, node in self.nodes.items() if node["metadata"]["labels"].get(key) == value}

    # The part of `Client` that the creator uses.

    def whole_items(self, path):
        return copy.deepcopy(list(self.nodes.values()))

    def get_whole(self, path):
        name = path.rpartition("/")[2]
        if name not in self.nodes:
            raise ApiError(404, "no such Node")
        return copy.deepcopy(self.nodes[name])

    def patch(self, path, patch, manager):
        name = path.rpartition("/")[2]
        self._write(name, lambda: self.edit(name, patch["metadata"]["labels"], patch.get("spec", {}).get("taints")))

    def create(self, path, body):
        name = body["metadata"]["name"]
        self._write(name, lambda: self.types.setdefault(name, body))

    def _write(self, name, store):
        self.writes.append(name)
        fault = self.fault(name)
        if isinstance(fault, int):
            raise ApiError(fault, "made up")
        if fault != "undone":
            store()
        if fault == "lost reply":
            raise ApiError(0, "no answer")


class Simulation:
    def __init__(self, limit=None, **states):
        self.server = Server()
        self.now = 0.0
        self.warnings = []
        self._limit = fence_limit(limit) if limit else None
        self._writer = Writer(self.server, Keys(), wait_when_told=False)
        for name, its_state in states.items():
            self.server.add(name, state(its_state))
        self.restart()

    def restart(self):
        self.core = Core(self._limit, self.warnings.append)
        self.nodes = NodeObserver(self.server, Keys(), bool(self._limit), self._handle)
        self.types = TypeObserver(self._handle)
        self.list_again()

    def list_again(self):
        self.server.unseen.clear()
        self.nodes.listed([dict(node["metadata"]) for node in self.server.nodes.values()])
        self.types.listed({"name": name} for name in self.server.types)

    def run(self, seconds=1, lagging=False):
        for _ in range(seconds):
            self.now += 1
            writes = 0
            while self.turn(lagging):
                writes += 1
                assert writes < MOST_WRITES_A_SECOND

    def turn(self, lagging):
        while self.server.unseen and not lagging:
            self.deliver()
        write = self.core.next_write(self.now)
        if write:
            self._handle(self._writer.write(write))
        return write

    def deliver(self):
        metadata, deleted = self.server.unseen.popleft()
        self.nodes.changed(metadata, deleted)

    def _handle(self, event):
        self.core.handle(event, self.now)
