"""The little that the creator keeps of a Node. Thousands of whole ones would not fit in its memory."""

from typing import NamedTuple

from agent.inventory.model import State
from agent.inventory.summary import BadAnnotation, summarise
from agent.keys import Keys, Label
from agent.kube.objects import Metadata
from creator.instance_type import InstanceType, types_for


class Complaint(NamedTuple):
    """Why a Node's inventory cannot be used."""

    kind: str
    message: str


class NodeReport(NamedTuple):
    name: str
    types: frozenset[InstanceType] = frozenset()
    complaint: Complaint | None = None
    has_accelerators: bool = False
    degraded: bool = False
    fenced: bool = False


def read_report(node: Metadata, keys: Keys) -> NodeReport:
    labels = node.get("labels", {})
    report = NodeReport(node["name"], fenced=keys.fenced in labels)
    annotation = keys.inventory_of(node)
    if annotation is not None:
        try:
            summary = summarise(annotation)
            report = report._replace(has_accelerators=bool(summary.groups), degraded=summary.state == State.DEGRADED)
            report = report._replace(types=types_for(summary, labels))
        except BadAnnotation as error:
            report = report._replace(complaint=Complaint(error.kind, str(error)))

    # The labels win, because the agent writes them even where the annotation does not fit.
    if state := labels.get(f"{keys.prefix}/{Label.STATE}"):
        report = report._replace(degraded=state == State.DEGRADED)
    # A degraded Node may have lost every card, and still belongs to the fleet.
    if report.degraded or labels.get(f"{keys.prefix}/{Label.PRESENT}") == "true":
        report = report._replace(has_accelerators=True)
    return report
