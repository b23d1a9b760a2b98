"""The flags of every command that reaches a cluster."""

from typing import TYPE_CHECKING, NamedTuple

from agent.cli.flags import Parser

if TYPE_CHECKING:
    from agent.kube.client import Client


class ClusterOptions(NamedTuple):
    kubeconfig: str | None
    context: str | None

    def client(self) -> "Client":
        from agent.kube.client import Client  # here, because `size` needs a cluster only sometimes

        return Client(self.kubeconfig, self.context)


def add_cluster(parser: Parser) -> None:
    parser.setting("--kubeconfig", "FILE", "default: KUBECONFIG, else ~/.kube/config, else the pod's service account")
    parser.setting("--context", "NAME", "the kubeconfig's context (default: its current one)")
