"""The creator and `get` on 500 and 5,000 Nodes of eight devices, beside a plain paged list of the same metadata."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import Verdicts, in_turn
from tests.support.cluster import Cluster
from tests.support.machine import H100, SCRIPTS, T4, Machine
from tests.support.processes import Service, eventually

PLAIN_LIST = """
import json, ssl, sys, urllib.request
accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
headers, token = {"Accept": accept, "Authorization": "Bearer admin-token"}, ""
tls = ssl.create_default_context(cafile=sys.argv[2])
while token is not None:
    request = urllib.request.Request(f"{sys.argv[1]}/api/v1/nodes?limit=500&continue={token}", headers=headers)
    token = json.load(urllib.request.urlopen(request, context=tls))["metadata"].get("continue")
"""
TYPE = "/apis/accelscout.io/v1alpha1/instancetypes"
verdicts = Verdicts()


def reaction(machine: Machine, cluster: Cluster) -> None:
    machine.nvidia([T4])
    notes = machine.json("discover")["annotations"]
    changes = {
        "a new family": lambda: cluster.add_node("t4", annotations=notes),
        "a deleted type": lambda: cluster.call("DELETE", f"{TYPE}/nvidia-t4-linux-amd64"),
    }
    creator = Service(machine, "--kubeconfig", cluster.admin, program="accelscout-creator")
    try:
        creator.ready()
        for title, change in changes.items():
            began = time.monotonic()
            change()
            eventually(lambda: len(cluster.call("GET", TYPE)["items"]) == 2)
            verdicts.at_most(f"seconds to handle {title}", time.monotonic() - began, 2)
    finally:
        creator.stop()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster, ThreadPoolExecutor(4) as pool:
        cluster.install_crd()
        (machine := Machine(Path(folder, "machine"))).nvidia([H100] * 8)
        found, costs = machine.json("discover"), []
        commands: dict[str, list[object]] = {
            "plain list": [sys.executable, "-c", PLAIN_LIST, cluster.url, cluster.certificate],
            "creator --once": [SCRIPTS / "accelscout-creator", "--once", "--kubeconfig", cluster.admin],
            "get": [SCRIPTS / "accelscout", "get", "--kubeconfig", cluster.admin],
        }
        for numbers in (range(500), range(500, 5000)):
            list(pool.map(lambda n: cluster.add_node(f"node-{n}", found["labels"], found["annotations"]), numbers))
            print(f"{numbers.stop:,} Nodes")
            costs.append(in_turn(commands, machine.env, 5))
        few, many = costs
        for name in ("creator --once", "get"):
            verdicts.at_most(f"{name} / plain list, wall", many[name].wall / many["plain list"].wall, 3)
            verdicts.at_most(f"{name}, MiB", many[name].mib, 100)
            verdicts.at_most(f"{name}, ten times the Nodes, time", many[name].wall / few[name].wall, 10)
            verdicts.at_most(f"{name}, ten times the Nodes, memory", many[name].mib / few[name].mib, 10)
        reaction(machine, cluster)
    return verdicts.missed


if __name__ == "__main__":
    sys.exit(main())
