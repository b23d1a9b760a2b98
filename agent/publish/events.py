"""The Kubernetes Event that announces a change of state."""

import logging
import time

from agent.clock import timestamp
from agent.inventory.model import Inventory, State
from agent.inventory.summary import BadAnnotation, summarise
from agent.kube.client import Client
from agent.kube.errors import ApiError
from agent.publish.patch import Metadata

log = logging.getLogger(__name__)


def stored_state(annotation: str | None) -> str:
    """A new Node counts as ready, so that a healthy fleet's first rollout writes no Events."""
    try:
        return summarise(annotation or "").state
    except BadAnnotation:
        return State.READY


def announce(client: Client, node: Metadata, before: str, inventory: Inventory) -> None:
    """Best effort: the labels already say it, and an operator may forbid Events."""
    now, state, name = timestamp(time.time()), inventory.state, node["name"]
    because = f": {inventory.reason}" if inventory.reason else ""
    event = {
        "metadata": {"name": f"{name[:200].rstrip('.-')}.{time.time_ns():x}"},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["uid"]},
        "type": "Normal" if state == State.READY else "Warning",
        "reason": f"Accelerators{state.title()}",
        "message": f"Accelerator state changed from {before} to {state}{because}"[:1000],
        "source": {"component": "accelscout", "host": name},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        client.create("/api/v1/namespaces/default/events", event)  # where the Events of cluster-wide objects live
    except ApiError as error:
        log.warning("no Event for the change to %s: %s", state, error)
