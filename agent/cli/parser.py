"""The list of commands."""

from importlib import import_module

from agent import __version__
from agent.cli.flags import Parser, examples

# Each is a module of `agent.cli.commands`.
COMMANDS = {
    "discover": "scan this machine once, with no cluster",
    "run": "keep this machine's Node labelled",
    "get": "show the cluster's accelerators: at a glance, by node or by device",
    "cleanup": "remove all that the agent wrote",
    "capture": "save what the probes read, for --replay and bug reports",
    "explain": "show how a product name resolves, and why",
    "presets": "list the families and their tiers",
    "size": "work out a workload's default CPU and RAM",
    "vnpu": "split Ascend chips into vNPUs",
    "kueue": "print Kueue flavors and queues with the cluster's real quota",
    "compare": "compare the cluster's labels with those that a compat profile would write",
    "adopt": "take over another labeller's keys in place",
}


def build_parser(only: str | None = None) -> Parser:
    """With `only`, no other command's module is imported. If that is no command, the help still lists them all."""
    about = "Finds a node's accelerators, and labels its Node with their family and size tier."
    epilog = examples("discover", "explain 'NVIDIA H100 NVL'", "get", "run --help")
    parser = Parser(prog="accelscout", description=about, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"accelscout {__version__}")
    for name in [only] if only in COMMANDS else COMMANDS:
        command = parser.subcommand(name, COMMANDS[name])
        if only in (None, name):
            import_module(f"agent.cli.commands.{name}").add_arguments(command)
    return parser
