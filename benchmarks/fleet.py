"""1,000 simulated nodes on one API server, through the real watch and patch code, counted from the audit log."""

import contextlib
import logging
import multiprocessing
import resource
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agent.publish.keeper import NodeKeeper

from agent.inventory.annotation import recover
from agent.inventory.ledger import Ledger
from agent.keys import Keys
from agent.kube.client import Client
from agent.kube.credentials import load_credentials
from agent.publish.patch import Wanted
from agent.service import start_threads
from benchmarks.measure import Verdicts
from presets import load_presets
from tests.support.cluster import Cluster
from tests.support.findings import found, gpu
from tests.support.processes import eventually

NODES, STEADY_SECONDS, OUTAGE_SECONDS, STARTS_A_SECOND = 1000, 150, 30, 50
verdicts = Verdicts()


def simulate(kubeconfig: str, up_to_date: "multiprocessing.sharedctypes.Synchronized[int]") -> None:
    """Every node has its own client, ledger and keeper. Only the probe is made up."""
    logging.disable()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    credentials, presets, finding = load_credentials(kubeconfig), load_presets(), found(list(map(gpu, range(8))))

    def start(name: str) -> NodeKeeper:
        def scan(node: dict | None) -> None:
            if node:
                ledger.recover(recover(Keys().inventory_of(node)))
                ledger.take(finding)
                keeper.publish(Wanted.of(ledger.snapshot().inventory, Keys()))

        ledger, keeper = (
            Ledger(presets),
            NodeKeeper(Client(kubeconfig, credentials=credentials), name, scan, dry_run=False),
        )
        start_threads(keeper.tasks, threading.Event())
        time.sleep(1 / STARTS_A_SECOND)
        return keeper

    keepers = [start(f"node-{number}") for number in range(NODES)]
    while True:
        up_to_date.value = sum(keeper.up_to_date for keeper in keepers)
        time.sleep(0.2)


@contextlib.contextmanager
def counting(cluster: Cluster, title: str) -> Iterator[list[dict]]:
    seen, began, requests = len(cluster.audit()), time.monotonic(), []
    yield requests
    requests += cluster.audit()[seen:]
    print(f"{title}, {time.monotonic() - began:.0f} s: {dict(Counter(it['verb'] for it in requests))}")


def writes(requests: list[dict]) -> int:
    return sum(request["verb"] not in ("get", "list", "watch") for request in requests)


def main() -> int:
    spawn = multiprocessing.get_context("spawn")
    up_to_date, fleets = spawn.Value("i"), []

    def settle() -> None:
        eventually(lambda: up_to_date.value == NODES, 300)
        time.sleep(3)  # for the last watches to open

    def start_fleet() -> None:
        for fleet in fleets:
            fleet.kill()
            fleet.join()
        up_to_date.value = 0
        fleets.append(spawn.Process(target=simulate, args=(str(cluster.agent), up_to_date), daemon=True))
        fleets[-1].start()
        settle()

    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for number in range(NODES):
            cluster.add_node(f"node-{number}")
        with counting(cluster, "first start") as first:
            start_fleet()
        with counting(cluster, "steady state") as steady:
            time.sleep(STEADY_SECONDS)
        with counting(cluster, "restart") as restart:
            start_fleet()
        with counting(cluster, "outage") as outage:
            cluster.kill_api_server()
            time.sleep(OUTAGE_SECONDS)
            cluster.start_api_server()
            settle()
    by_second = Counter(it["requestReceivedTimestamp"][:19] for it in outage if it["verb"] == "list")
    print(f"reconnects came in {len(by_second)} different seconds")
    verdicts.at_most("writes a node at first", writes(first) / NODES, 1)
    verdicts.at_most("requests in a steady state", len(steady), 0)
    verdicts.at_most("writes on a restart", writes(restart), 0)
    verdicts.at_most("writes after an outage", writes(outage), 0)
    verdicts.at_most("share of the fleet that came back in the busiest second", max(by_second.values()) / NODES, 0.25)
    return verdicts.missed


if __name__ == "__main__":
    sys.exit(main())
