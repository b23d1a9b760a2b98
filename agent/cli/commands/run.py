"""`run`: once, or as the agent."""

import json
import logging
import os
import threading
from typing import NamedTuple

from agent import __version__
from agent.cli.cluster_options import ClusterOptions, add_cluster
from agent.cli.commands.discover import require_answers
from agent.cli.flags import VARIABLES, Parser, add_service, examples, node_name, seconds
from agent.cli.program import exit_on_sigterm
from agent.cli.scan_options import ScanOptions, add_scan
from agent.errors import Failure, UsageError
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


class Options(NamedTuple):
    scan: ScanOptions
    cluster: ClusterOptions
    node_name: str
    interval: float
    listen: tuple[str, int]
    log_format: str
    once: bool
    dry_run: bool
    features_file: str


def add_arguments(parser: Parser) -> None:
    usage = examples("run --node-name gpu-01 --host-root /host", "run --once --dry-run --node-name gpu-01")
    parser.epilog = f"{VARIABLES}\n\n{usage}"
    parser.setting("--node-name", "NAME", "this machine's Node (default NODE_NAME)", node_name)
    add_cluster(parser)
    parser.setting("--interval", "SECONDS", "time between scans", seconds, "60")
    add_service(parser, 9838)
    parser.switch("--once", "scan and write once, open no port, and exit 1 unless all went well")
    parser.switch("--dry-run", "print what would be written, and write nothing")
    parser.setting("--features-file", "FILE", "write this Node Feature Discovery file instead of the Node")
    add_scan(parser)
    parser.runs(run, Options)


def run(options: Options) -> None:
    settings = options.scan.settings()
    start_logging(options.log_format)
    if not options.features_file and not options.node_name:
        try:
            options = options._replace(node_name=node_name(os.environ.get("NODE_NAME", "")))
        except ValueError:
            raise UsageError("give --node-name, or set NODE_NAME to a valid Node name") from None
    if not options.once:
        _for_ever(options, settings)
    elif options.features_file:
        file = _features_file(options)
        snapshot = survey(settings, recover(file.stored_inventory())).snapshot
        file.write(settings.wanted(snapshot.inventory))
        require_answers(snapshot)
    else:
        _once(options.cluster.client(), options.node_name, settings, options.dry_run)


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


def _for_ever(options: Options, settings: Settings) -> None:
    exit_on_sigterm(0)
    daemon = Daemon(settings, all_probes(settings.machine.probe_timeout), options.interval)
    publisher: Publisher
    if options.features_file:
        publisher = file = _features_file(options)
        daemon.recall(file.stored_inventory())
    else:
        publisher = NodeKeeper(options.cluster.client(), options.node_name, daemon.saw_node, options.dry_run)
    host, port = options.listen
    serve(host, port, Endpoints(daemon.healthy, daemon.ready, lambda: collect(daemon)))
    log.info("accelscout %s keeps %s up to date", __version__, options.features_file or f"Node {options.node_name}")
    daemon.run(publisher, threading.Event())


def _features_file(options: Options) -> FeaturesFile:
    return FeaturesFile(options.features_file, options.interval + options.scan.machine.probe_timeout, options.dry_run)
