"""The `accelscout-creator` command."""

import threading
from argparse import Namespace
from collections.abc import Sequence

from agent import __version__
from agent.cli.flags import VARIABLES, Parser, add_kubeconfig, add_prefix, add_service
from agent.cli.program import exit_on_sigterm, run_program
from agent.kube.client import Client
from agent.logs import start_logging
from agent.service import Endpoints, serve
from creator.creator import Creator

NAME = "accelscout-creator"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    return run_program(NAME, lambda: _run(arguments))


def build_parser() -> Parser:
    about = "Creates an InstanceType for each accelerator family, OS and architecture that the Nodes report."
    epilog = f"{VARIABLES}\n\nexamples:\n  {NAME} --once --dry-run\n  {NAME} --listen 127.0.0.1:9839"
    parser = Parser(prog=NAME, description=about, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"{NAME} {__version__}")
    add_kubeconfig(parser)
    parser.switch("--once", "create what is missing now, open no port, and exit")
    parser.switch("--dry-run", "print what would be created, and create nothing")
    add_service(parser, 9839)
    add_prefix(parser)
    return parser


def _run(arguments: Namespace) -> None:
    start_logging(arguments.log_format)
    if not arguments.once:
        exit_on_sigterm(0)
    creator = Creator(Client(arguments.kubeconfig), arguments.label_prefix, arguments.dry_run)
    if arguments.once:
        creator.once()
        return
    host, port = arguments.listen
    serve(host, port, Endpoints(creator.healthy, creator.ready, creator.collect))
    creator.run(threading.Event())
