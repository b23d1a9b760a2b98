"""`run`: once, or as the agent."""

import json
import logging
import os
import threading
from argparse import Namespace

from agent import __version__
from agent.cli.flags import node_name
from agent.cli.program import exit_on_sigterm
from agent.cli.scan import require_answers, settings_from
from agent.errors import Failure
from agent.inventory.annotation import recover
from agent.kube.backoff import patiently
from agent.kube.client import Client
from agent.logs import start_logging
from agent.loop.daemon import Daemon, Publisher
from agent.loop.metrics import collect
from agent.publish.events import announce, stored_state
from agent.publish.features_file import FeaturesFile
from agent.publish.keeper import NodeKeeper
from agent.publish.node import describe, read_node, update_node
from agent.publish.patch import all_changes
from agent.service import Endpoints, serve
from agent.survey import Settings, is_paused, survey
from probes.plugins import all_probes

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    settings = settings_from(arguments)
    start_logging(arguments.log_format)
    if not arguments.features_file and not arguments.node_name:
        try:
            arguments.node_name = node_name(os.environ.get("NODE_NAME", ""))
        except ValueError:
            arguments.usage_error("give --node-name, or set NODE_NAME to a valid Node name")
    if not arguments.once:
        _for_ever(arguments, settings)
    elif arguments.features_file:
        file = _features_file(arguments)
        snapshot = survey(settings, recover(file.stored_inventory())).snapshot
        file.write(settings.wanted(snapshot.inventory))
        require_answers(snapshot)
    else:
        _once(Client(arguments.kubeconfig), arguments.node_name, settings, arguments.dry_run)


def _once(client: Client, name: str, settings: Settings, dry_run: bool) -> None:
    node = patiently(lambda: read_node(client, name))
    stored = settings.keys.inventory_of(node)
    snapshot = survey(settings, recover(stored), is_paused(node)).snapshot
    wanted = settings.wanted(snapshot.inventory)
    if dry_run:
        print(json.dumps(all_changes(node, wanted).patch(), indent=2))
    else:
        # Read again: the scan took time, and what others wrote meanwhile decides what is ours.
        outcome = patiently(lambda: update_node(client, read_node(client, name), wanted))
        if outcome.applied:
            log.info("patched Node %s: %s", name, describe(outcome.applied))
        if (before := stored_state(stored)) != wanted.inventory.state:
            announce(client, node, before, wanted.inventory)
        if outcome.compat_error:
            raise Failure(f"the compat labels were refused: {outcome.compat_error}")
    require_answers(snapshot)


def _for_ever(arguments: Namespace, settings: Settings) -> None:
    exit_on_sigterm(0)
    daemon = Daemon(settings, all_probes(settings.machine.probe_timeout), arguments.interval)
    publisher: Publisher
    if arguments.features_file:
        publisher = file = _features_file(arguments)
        daemon.recall(file.stored_inventory())
    else:
        publisher = NodeKeeper(Client(arguments.kubeconfig), arguments.node_name, daemon.saw_node, arguments.dry_run)
    host, port = arguments.listen
    serve(host, port, Endpoints(daemon.healthy, daemon.ready, lambda: collect(daemon)))
    log.info("accelscout %s keeps %s up to date", __version__, arguments.features_file or f"Node {arguments.node_name}")
    daemon.run(publisher, threading.Event())


def _features_file(arguments: Namespace) -> FeaturesFile:
    return FeaturesFile(arguments.features_file, arguments.interval + arguments.probe_timeout, arguments.dry_run)
