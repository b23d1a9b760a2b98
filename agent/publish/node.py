"""Brings one Node up to date, in one patch unless another system's key is refused."""

from typing import NamedTuple

from agent.kube.client import NODES, Client
from agent.kube.errors import ApiError
from agent.publish.patch import Changes, Metadata, Wanted, compat_changes, own_changes


class Outcome(NamedTuple):
    node: Metadata
    applied: Changes
    compat_error: ApiError | None = None


def read_node(client: Client, name: str) -> Metadata:
    return dict(client.get(f"{NODES}/{name}")["metadata"])


def update_node(client: Client, node: Metadata, wanted: Wanted, with_compat: bool = True) -> Outcome:
    """Raises ApiError if the agent's own keys could not be written."""
    path, own, compat_error = f"{NODES}/{node['name']}", own_changes(node, wanted), None
    if with_compat and (compat := compat_changes(node, wanted)):
        both = own.plus(compat)
        try:
            return Outcome(client.patch(path, both.patch(node["resourceVersion"]))["metadata"], both)
        except ApiError as error:
            if not error.refused:
                raise
            compat_error = error
    return Outcome(client.patch(path, own.patch())["metadata"] if own else node, own, compat_error)


def describe(changes: Changes) -> str:
    """For a log line, in the notation of `kubectl label`."""
    labels = [f"{key}-" if value is None else f"{key}={value}" for key, value in changes.labels.items()]
    more = [f"and {len(labels) - 40} more"] if len(labels) > 40 else []
    return " ".join([*labels[:40], *more, *(f"({key})" for key in changes.annotations)])
