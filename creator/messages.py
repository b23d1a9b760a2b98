"""What the core is told, and the writes that it asks for."""

from enum import StrEnum
from typing import NamedTuple

from agent.kube.errors import ApiError
from creator.instance_type import InstanceType
from creator.report import NodeReport


class Step(StrEnum):
    RAISE = "fence"
    LIFT = "lift the fence on"
    REPAIR = "repair the fence on"  # where someone removed half of it; if all is gone, that is only reported


class CreateType(NamedTuple):
    type: InstanceType

    def __str__(self) -> str:
        return f"create {self.type.name}"


class ChangeFence(NamedTuple):
    step: Step
    node: str

    def __str__(self) -> str:
        return f"{self.step} Node {self.node}"


Write = CreateType | ChangeFence


class Watched(StrEnum):
    NODES = "nodes"
    TYPES = "types"


class NodesListed(NamedTuple):
    reports: list[NodeReport]


class NodeSeen(NamedTuple):
    report: NodeReport


class NodeDeleted(NamedTuple):
    name: str


class TypesListed(NamedTuple):
    names: set[str]


class TypeSeen(NamedTuple):
    name: str
    deleted: bool


class Watching(NamedTuple):
    what: Watched


class WatchLost(NamedTuple):
    what: Watched


class TypeWritten(NamedTuple):
    name: str
    created: bool  # false if an administrator or another copy came first


class FenceWritten(NamedTuple):
    """The Node as the writer left it, which can be ahead of the watch."""

    node: str
    changed: bool
    fenced: bool
    degraded: bool


class WriteFailed(NamedTuple):
    write: Write
    error: ApiError


Outcome = TypeWritten | FenceWritten | WriteFailed
Event = NodesListed | NodeSeen | NodeDeleted | TypesListed | TypeSeen | Watching | WatchLost | Outcome
