"""The cluster at a glance, from the inventory annotations of its Nodes."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from agent.inventory.model import State
from agent.inventory.summary import BadAnnotation, summarise
from agent.keys import Keys
from agent.kube.objects import Metadata


class FamilyTotal(NamedTuple):
    family: str
    tier: str
    nodes: int
    devices: int


class Trouble(NamedTuple):
    node: str
    state: str
    reason: str | None


class Fleet(NamedTuple):
    nodes: int
    accelerated: int
    unreported: int  # Nodes with no inventory annotation
    families: list[FamilyTotal]
    not_ready: list[Trouble]


def summarise_fleet(nodes: Iterable[Metadata], keys: Keys) -> Fleet:
    """Keeps no Node, so its memory does not grow with a healthy cluster."""
    total = accelerated = unreported = 0
    hosts, devices, troubles = Counter[tuple[str, str]](), Counter[tuple[str, str]](), []
    for node in nodes:
        total += 1
        if (annotation := keys.inventory_of(node)) is None:
            unreported += 1
            continue
        try:
            summary = summarise(annotation)
        except BadAnnotation as error:
            troubles.append(Trouble(node["name"], "unreadable", f"{keys.inventory}: {error}"))
            continue
        accelerated += bool(summary.groups)
        for group in summary.groups:
            hosts[group.family, group.tier] += 1
            devices[group.family, group.tier] += group.devices
        if summary.state != State.READY:
            troubles.append(Trouble(node["name"], summary.state, summary.reason))
    families = [FamilyTotal(*key, hosts[key], devices[key]) for key in sorted(hosts)]
    return Fleet(total, accelerated, unreported, families, troubles)
