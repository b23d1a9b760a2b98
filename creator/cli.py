"""The `accelscout-creator` command."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from agent import __version__
from agent.cli.cluster_options import ClusterOptions, add_cluster
from agent.cli.flags import VARIABLES, Parser, add_prefix, add_service
from agent.cli.program import exit_on_sigterm, run_program
from agent.keys import Keys
from agent.logs import start_logging
from agent.service import Endpoints, serve
from creator.fence_limit import FenceLimit, fence_limit
from creator.loop import Creator, Settings
from creator.metrics import collect

NAME = "accelscout-creator"


class Options(NamedTuple):
    cluster: ClusterOptions
    once: bool
    dry_run: bool
    fence: bool
    fence_limit: FenceLimit
    listen: tuple[str, int]
    log_format: str
    label_prefix: Keys


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(NAME, build_parser().command(argv))


def build_parser() -> Parser:
    about = "Creates an InstanceType for each accelerator family, OS and architecture that the Nodes report."
    epilog = f"{VARIABLES}\n\nexamples:\n  {NAME} --once --dry-run\n  {NAME} --fence --fence-limit 5%"
    parser = Parser(prog=NAME, description=about, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"{NAME} {__version__}")
    add_cluster(parser)
    parser.switch("--once", "make one pass, open no port, and exit")
    parser.switch("--dry-run", "print what would be created or fenced, and write nothing")
    parser.switch("--fence", "taint each degraded Node, so that it gets no new pods")
    parser.setting("--fence-limit", "N", "the most Nodes to fence: a number or a percentage", fence_limit, "10%")
    add_service(parser, 9839)
    add_prefix(parser)
    parser.runs(_run, Options)
    return parser


def _run(options: Options) -> None:
    start_logging(options.log_format)
    settings = Settings(
        keys=options.label_prefix,
        fence_limit=options.fence_limit if options.fence else None,
        once=options.once,
        dry_run=options.dry_run,
    )
    if options.once:
        Creator(options.cluster.client(), settings).once()
        return
    exit_on_sigterm(0)
    creator = Creator(options.cluster.client(), settings)
    endpoints = Endpoints(
        healthy=creator.liveness.holds,
        ready=lambda: creator.status.ready,
        collect=lambda: collect(creator.status),
    )
    host, port = options.listen
    serve(host, port, endpoints)
    creator.run(threading.Event())
