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
from creator.creator import Creator

NAME = "accelscout-creator"


class Options(NamedTuple):
    cluster: ClusterOptions
    once: bool
    dry_run: bool
    listen: tuple[str, int]
    log_format: str
    label_prefix: Keys


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(NAME, build_parser().command(argv))


def build_parser() -> Parser:
    about = "Creates an InstanceType for each accelerator family, OS and architecture that the Nodes report."
    epilog = f"{VARIABLES}\n\nexamples:\n  {NAME} --once --dry-run\n  {NAME} --listen 127.0.0.1:9839"
    parser = Parser(prog=NAME, description=about, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"{NAME} {__version__}")
    add_cluster(parser)
    parser.switch("--once", "create what is missing now, open no port, and exit")
    parser.switch("--dry-run", "print what would be created, and create nothing")
    add_service(parser, 9839)
    add_prefix(parser)
    parser.runs(_run, Options)
    return parser


def _run(options: Options) -> None:
    start_logging(options.log_format)
    if not options.once:
        exit_on_sigterm(0)
    creator = Creator(options.cluster.client(), options.label_prefix, options.dry_run)
    if options.once:
        creator.once()
        return
    host, port = options.listen
    serve(host, port, Endpoints(creator.healthy, creator.ready, creator.collect))
    creator.run(threading.Event())
