"""5,000 Nodes all turn degraded, and then recover, under a creator with the chart's arguments, rights and policy."""

import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent.kube.client import Client
from benchmarks.measure import Verdicts, resident_mib
from tests.support.chart import account_token, apply, pod_of
from tests.support.cluster import NODES, Cluster
from tests.support.machine import FAULTS, H100, SOUND, Machine
from tests.support.processes import Service, eventually

NAMES = [f"node-{number}" for number in range(5000)]
LIMIT = len(NAMES) // 10  # the chart's default
PATIENCE_SECONDS = 900
verdicts = Verdicts()


class FenceCount:
    """Follows every change through a watch of its own, so that no peak falls between two looks."""

    def __init__(self, client: Client) -> None:
        self.now = 0
        self.most = 0
        query = {"labelSelector": "accelscout.io/fenced"}
        _, version = next(client.pages(NODES, query))
        self._changes = client.watch(NODES, query, version, lambda: None, silence=PATIENCE_SECONDS)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        for kind, _ in self._changes:
            self.now += {"ADDED": 1, "DELETED": -1}.get(kind, 0)
            self.most = max(self.most, self.now)


def metadata_for(machine: Machine, first_card: dict) -> dict:
    machine.nvidia([first_card] + [H100 | SOUND] * 7)
    found = machine.json("discover")
    return {"labels": found["labels"], "annotations": found["annotations"]}


def tainted(client: Client) -> int:
    taints = (taint for node in client.whole_items(NODES) for taint in node["spec"]["taints"])
    return sum(taint["key"] == "accelscout.io/degraded" for taint in taints)


def start_creator(machine: Machine, cluster: Cluster) -> Service:
    objects = apply(cluster, creator={"enabled": True, "fence": {"enabled": True}})
    arguments = pod_of(objects["Deployment/accelscout-creator"])["containers"][0]["args"]
    token = account_token(cluster, "accelscout-creator")
    cordon = {"spec": {"unschedulable": True}}
    eventually(lambda: "Policy" in cluster.refusal(token, f"{NODES}/{NAMES[0]}", cordon))
    kubeconfig = cluster.kubeconfig("creator", {"token": token})
    return Service(machine, *arguments, "--kubeconfig", kubeconfig, program="accelscout-creator")


def change_all(cluster: Cluster, metadata: dict) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: cluster.edit(name, **metadata), NAMES))


def measure(cluster: Cluster, creator: Service, sound: dict, sick: dict) -> None:
    def figure(name: str) -> float:
        return creator.metrics()[f"accelscout_creator_{name}"]

    client = Client(str(cluster.admin))
    eventually(lambda: creator.status("/readyz") == 200, PATIENCE_SECONDS)
    fences = FenceCount(client)

    began = time.monotonic()
    change_all(cluster, sick)
    changed = time.monotonic()
    eventually(lambda: figure("fenced_nodes") + figure("unfenced_nodes") == len(NAMES), PATIENCE_SECONDS)
    eventually(lambda: fences.now >= LIMIT, PATIENCE_SECONDS)
    print(f"{len(NAMES):,} Nodes turned degraded in {changed - began:.0f} s")
    verdicts.at_most("seconds from the last of them to a full fence", time.monotonic() - changed, 30)
    time.sleep(10)  # a creator that ignores its limit would go on
    verdicts.at_most(f"tainted Nodes, off the limit of {LIMIT}", abs(tainted(client) - LIMIT), 0)
    verdicts.at_most("writes", figure('fence_writes_total{result="fenced"}'), LIMIT)
    verdicts.at_most("warnings of the limit, off one", abs(creator.log.count("at its limit") - 1), 0)

    change_all(cluster, sound)
    eventually(lambda: figure("fenced_nodes") + figure("unfenced_nodes") + fences.now == 0, PATIENCE_SECONDS)
    verdicts.at_most("tainted Nodes after all have recovered", tainted(client), 0)
    verdicts.at_most("most Nodes fenced at any moment", fences.most, LIMIT)
    verdicts.at_most("failed writes", figure('fence_writes_total{result="error"}'), 0)
    verdicts.at_most("the creator's resident MiB", resident_mib(creator.process.pid), 100)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        machine = Machine(Path(folder, "machine"))
        sound = metadata_for(machine, H100 | SOUND)
        sick = metadata_for(machine, H100 | SOUND | FAULTS["reset-required"])
        cluster.install_crd()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: cluster.add_node(name, **sound), NAMES))
        creator = start_creator(machine, cluster)
        try:
            measure(cluster, creator, sound, sick)
        finally:
            creator.stop()
    return verdicts.missed


if __name__ == "__main__":
    sys.exit(main())
