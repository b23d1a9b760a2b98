"""Keeps the agent's own Node equal to what is wanted, whichever of the two changes."""

import json
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

from agent.kube.backoff import Backoff
from agent.kube.client import NODES, Client
from agent.kube.errors import ApiError
from agent.kube.follow import Follower
from agent.publish.events import announce, stored_state
from agent.publish.node import describe, update_node
from agent.publish.patch import Metadata, Wanted, compat_changes, own_changes

MIN_SPACING = 0.5  # bounds the writes if someone keeps undoing ours
COMPAT_RETRY_SECONDS = 600.0
log = logging.getLogger(__name__)


class NodeKeeper:
    """Its two `tasks` each need a thread. `on_node` hears of the Node before any patch is planned from it."""

    def __init__(self, client: Client, name: str, on_node: Callable[[Metadata | None], None], dry_run: bool) -> None:
        self._client, self._name, self._on_node, self._dry_run = client, name, on_node, dry_run
        self.patches = Counter({"success": 0, "error": 0})
        self.up_to_date = False
        self.tasks = (Follower(client, NODES, {"fieldSelector": f"metadata.name={name}"}, self).run, self._keep)
        self._changed, self._lock = threading.Event(), threading.Lock()
        self._node: Metadata | None = None
        self._wanted: Wanted | None = None
        self._version, self._absent = 0, False
        self._not_before = self._compat_not_before = 0.0
        self._backoff, self._last_said = Backoff(f"patch Node {name}"), ""
        self._state: str | None = None

    def publish(self, wanted: Wanted) -> None:
        if wanted != self._wanted:
            self._wanted = wanted
            self._changed.set()

    def listed(self, objects: Iterable[Metadata]) -> None:
        nodes = list(objects)
        self._version = 0
        self._see(nodes[0] if nodes else None, deleted=not nodes)

    def changed(self, metadata: Metadata, deleted: bool) -> None:
        self._see(metadata, deleted)

    def watching(self) -> None:
        pass

    def lost(self) -> None:
        """Nothing is patched until the Node has been read again, so an outage costs the server one retry loop."""
        self._node, self._not_before, self.up_to_date = None, 0.0, False
        self._on_node(None)

    def _see(self, node: Metadata | None, deleted: bool) -> None:
        with self._lock:
            version = int(node["resourceVersion"]) if node and node["resourceVersion"].isdecimal() else self._version
            if version < self._version:  # the watch is still behind the answer to our own patch
                return
            if deleted and not self._absent:
                log.warning("Node %s does not exist; waiting for it to be registered", self._name)
            self._on_node(None if deleted else node)
            self._node, self._version, self._absent = None if deleted else node, version, deleted
        self._changed.set()

    def _keep(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._changed.clear()
            wake_at = self._step()
            self._changed.wait(None if wake_at == math.inf else wake_at - time.monotonic())

    def _step(self) -> float:
        """Patches if something differs and it is time to. Returns when to look again if nothing changes."""
        node, wanted, now = self._node, self._wanted, time.monotonic()
        if node is None or wanted is None:
            self.up_to_date = False
            return math.inf
        self._state = self._state or stored_state(wanted.keys.inventory_of(node))
        own, compat = own_changes(node, wanted), compat_changes(node, wanted)
        self.up_to_date = self._dry_run or not own
        if not own and not compat:
            return math.inf
        if self._dry_run:
            self._say_once(json.dumps(own.plus(compat).patch()), print)
            return math.inf
        due = self._not_before if own else max(self._not_before, self._compat_not_before)
        if now >= due:
            self._not_before = due = self._write(node, wanted, with_compat=now >= self._compat_not_before)
            self._changed.set()
        return due

    def _write(self, node: Metadata, wanted: Wanted, with_compat: bool) -> float:
        try:
            outcome = update_node(self._client, node, wanted, with_compat)
            self._see(outcome.node, deleted=False)
            if own_changes(outcome.node, wanted):
                raise ApiError(200, "the patch was accepted and then undone; look for a mutating webhook")
        except ApiError as error:
            self.patches["error"] += 1
            # After a conflict or a deletion the watch is about to bring the news.
            return time.monotonic() + (MIN_SPACING if error.status in (404, 409) else self._backoff.failed(error))
        self._backoff.succeeded()
        if outcome.compat_error:
            self.patches["error"] += 1
            self._compat_not_before = time.monotonic() + COMPAT_RETRY_SECONDS
            self._say_once(f"the compat labels were refused: {outcome.compat_error}", log.warning)
        if outcome.applied:
            self.patches["success"] += 1
            log.info("patched Node %s: %s", self._name, describe(outcome.applied))
        if self._state != wanted.inventory.state:
            announce(self._client, outcome.node, str(self._state), wanted.inventory)
            self._state = wanted.inventory.state
        return time.monotonic() + MIN_SPACING

    def _say_once(self, line: str, say: Callable[[str], None]) -> None:
        if line != self._last_said:
            say(line)
        self._last_said = line
