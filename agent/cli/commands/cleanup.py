"""`cleanup`: removes all that the agent wrote."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from agent.cli.cluster_options import ClusterOptions, add_cluster
from agent.cli.flags import Parser, add_prefix, examples, node_name
from agent.cli.output import counted
from agent.cli.program import note
from agent.errors import Failure
from agent.keys import Keys
from agent.kube.backoff import patiently
from agent.kube.client import NODES, Client
from agent.kube.errors import ApiError
from agent.publish.node import read_node, update_node
from agent.publish.patch import Wanted, all_changes

CLEANERS = 3


class Options(NamedTuple):
    cluster: ClusterOptions
    node_name: str
    all: bool
    label_prefix: Keys


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("cleanup --node-name gpu-01", "cleanup --all")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--node-name", metavar="NAME", type=node_name, help="one Node")
    which.add_argument("--all", action="store_true", help="every Node")
    add_cluster(parser)
    add_prefix(parser)
    parser.runs(cleanup, Options)


def cleanup(options: Options) -> None:
    client, nothing = options.cluster.client(), Wanted.nothing(options.label_prefix)
    if not options.all:
        done = _clean(client, nothing, options.node_name)
        print(f"Node {options.node_name} {'is clean' if done else 'had nothing to remove'}.")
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
