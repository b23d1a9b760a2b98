"""`get`: the cluster at a glance."""

from typing import NamedTuple

from agent.cli.cluster_options import ClusterOptions, add_cluster
from agent.cli.flags import Parser, add_output, add_prefix, examples
from agent.cli.output import counted, print_json, print_table
from agent.fleet.glance import summarise_fleet
from agent.keys import Keys
from agent.kube.backoff import patiently
from agent.kube.client import NODES


class Options(NamedTuple):
    cluster: ClusterOptions
    output: str
    label_prefix: Keys


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("get", "get -o json")
    add_output(parser)
    add_cluster(parser)
    add_prefix(parser)
    parser.runs(get, Options)


def get(options: Options) -> None:
    client = options.cluster.client()
    fleet = patiently(lambda: summarise_fleet(client.items(NODES), options.label_prefix))
    if options.output == "json":
        rows = {name: [row._asdict() for row in getattr(fleet, name)] for name in ("families", "not_ready")}
        print_json(fleet._asdict() | rows)
        return
    if fleet.families:
        print_table(("family", "tier", "nodes", "devices"), fleet.families)
        print()
    unreported = f", {fleet.unreported:,} with no inventory" if fleet.unreported else ""
    print(f"{counted(fleet.nodes, 'node')}: {fleet.accelerated:,} with accelerators{unreported}.")
    if fleet.not_ready:
        print()
        print_table(("not ready", "state", "reason"), fleet.not_ready)
