"""`get` and `cleanup`: the commands that read every Node."""

import functools
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from agent.cli.output import counted, print_json, print_table
from agent.cli.program import note
from agent.errors import Failure
from agent.fleet import summarise_fleet
from agent.kube.backoff import patiently
from agent.kube.client import NODES, Client
from agent.kube.errors import ApiError
from agent.publish.node import read_node, update_node
from agent.publish.patch import Wanted, all_changes

CLEANERS = 3


def get(arguments: Namespace) -> None:
    client = Client(arguments.kubeconfig)
    fleet = patiently(lambda: summarise_fleet(client.items(NODES), arguments.label_prefix))
    if arguments.output == "json":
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


def cleanup(arguments: Namespace) -> None:
    client, nothing = Client(arguments.kubeconfig), Wanted.nothing(arguments.label_prefix)
    if not arguments.all:
        done = _clean(client, nothing, arguments.node_name)
        print(f"Node {arguments.node_name} {'is clean' if done else 'had nothing to remove'}.")
        return
    # Names first: a continue token expires in minutes, and thousands of patches can take longer.
    names = patiently(lambda: [it["name"] for it in client.items(NODES) if all_changes(it, nothing)])
    errors = []
    with ThreadPoolExecutor(CLEANERS) as pool:
        for number, error in enumerate(pool.map(functools.partial(_try_to_clean, client, nothing), names), 1):
            errors += [error] if error else []
            if number % 100 == 0:
                note(f"{number:,} of {len(names):,} Nodes")
    print(f"Cleaned {counted(len(names) - len(errors), 'Node')}.")
    if errors:
        raise Failure(f"{counted(len(errors), 'Node')} could not be cleaned; the first is {errors[0]}")


def _clean(client: Client, nothing: Wanted, name: str) -> bool:
    outcome = patiently(lambda: update_node(client, read_node(client, name), nothing))
    if outcome.compat_error:
        raise outcome.compat_error
    return bool(outcome.applied)


def _try_to_clean(client: Client, nothing: Wanted, name: str) -> str | None:
    try:
        _clean(client, nothing, name)
    except ApiError as error:
        return None if error.status == 404 else f"{name}: {error}"
    return None
