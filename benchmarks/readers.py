"""What reads the whole cluster, on 500 and 5,000 Nodes of eight devices, beside a plain list of their metadata."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import Verdicts, in_turn
from tests.support.cluster import Cluster
from tests.support.machine import H100, SCRIPTS, SOUND, T4, Machine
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
# How many times as long as the plain list each may take. `kueue` has no such bound, because it needs whole Nodes.
SLOWEST = {"creator --once": 3, "get": 3, "get nodes": 4, "get devices -o csv": 4}
MAX_MIB = 100
# What a kubelet reports. Most of it is the list of images, which it cuts at 50.
STATUS = {
    "capacity": {"cpu": "96", "memory": "1536Gi", "pods": "110", "ephemeral-storage": "7Ti", "nvidia.com/gpu": "8"},
    "conditions": [
        {"type": kind, "status": "False", "reason": f"KubeletHasNo{kind}", "message": "all is well"}
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure")
    ],
    "images": [
        {"names": [f"example.com/image-{n}@sha256:{n:064}", f"example.com/image-{n}:v1"], "sizeBytes": 1 << 30}
        for n in range(50)
    ],
}
verdicts = Verdicts()


def add_node(cluster: Cluster, found: dict, number: int) -> None:
    """Each card has its own UUID and serial number, so a reader cannot keep one copy for all."""
    annotations = {
        key: text.replace("-8000-0000000", f"-8000-{number:07}").replace("SERIAL", f"16{number:010}")
        for key, text in found["annotations"].items()
    }
    cluster.add_node(f"node-{number}", found["labels"], annotations, status=STATUS)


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
        machine = Machine(Path(folder, "machine"))
        machine.nvidia([H100 | SOUND | {"serial": f"SERIAL{n}", "firmware": "96.00.74.00.01"} for n in range(8)])
        found = machine.json("discover")
        commands: dict[str, list[object]] = {
            "plain list": [sys.executable, "-c", PLAIN_LIST, cluster.url, cluster.certificate],
            "creator --once": [SCRIPTS / "accelscout-creator", "--once", "--kubeconfig", cluster.admin],
        }
        for words in ("get", "get nodes", "get devices -o csv", "kueue"):
            commands[words] = [SCRIPTS / "accelscout", *words.split(), "--kubeconfig", cluster.admin]

        costs = []
        for numbers in (range(500), range(500, 5000)):
            list(pool.map(lambda number: add_node(cluster, found, number), numbers))
            print(f"{numbers.stop:,} Nodes")
            costs.append(in_turn(commands, machine.env, 5))
        few, many = costs
        plain = many.pop("plain list")
        for name, cost in many.items():
            if name in SLOWEST:
                verdicts.at_most(f"{name} / plain list, wall", cost.wall / plain.wall, SLOWEST[name])
            verdicts.at_most(f"{name}, MiB", cost.mib, MAX_MIB)
            verdicts.at_most(f"{name}, ten times the Nodes, time", cost.wall / few[name].wall, 10)
            verdicts.at_most(f"{name}, ten times the Nodes, memory", cost.mib / few[name].mib, 10)
        reaction(machine, cluster)
    return verdicts.missed


if __name__ == "__main__":
    sys.exit(main())
