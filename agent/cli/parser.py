"""The commands, their flags and their help."""

from collections.abc import Callable
from typing import Any

from agent import __version__
from agent.cli.flags import VARIABLES, Parser, add_kubeconfig, add_prefix, add_service, node_name, one_of, seconds
from agent.compat import PROFILES
from agent.inventory.exclude import exclude_pattern


def build_parser(only: str | None = None) -> Parser:
    """With `only`, just that command is built."""
    about = "Finds a node's accelerators, and labels its Node with their family and size tier."
    examples = _examples("discover", "explain 'NVIDIA H100 NVL'", "get", "run --help")
    parser = Parser(prog="accelscout", description=about, epilog=examples)
    parser.add_argument("--version", action="version", version=f"accelscout {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, build in _COMMANDS.items():
        if name == only or only not in _COMMANDS:
            build(commands)
    return parser


def _command(commands: Any, name: str, module: str, about: str, *examples: str) -> Parser:
    description = f"{about[0].upper()}{about[1:]}."
    parser: Parser = commands.add_parser(name, help=about, description=description, epilog=_examples(*examples))
    parser.set_defaults(handler=(module, name), usage_error=parser.error)
    return parser


def _examples(*lines: str) -> str:
    return "\n".join(["examples:", *(f"  accelscout {line}" for line in lines)])


def _add_output(parser: Parser, *formats: str) -> None:
    parser.add_argument("-o", "--output", choices=("table", "json", *formats), default="table", type=str.lower)


def _add_presets(parser: Parser) -> None:
    parser.setting("--presets", "FILE", "a YAML file that adds families or changes tiers")


def _add_machine(parser: Parser) -> None:
    parser.setting("--sysfs", "DIR", "where sysfs is; never relative to the host root", default="/sys")
    parser.setting("--host-root", "DIR", "use the tools and libraries of the host mounted here")
    parser.setting("--probe-timeout", "SECONDS", "each vendor's deadline", seconds, "30")


def _add_scan(parser: Parser) -> None:
    _add_machine(parser)
    _add_presets(parser)
    parser.repeatable("--exclude", "PATTERN", "hide a family, PCI id or address", exclude_pattern)
    parser.repeatable("--compat", "NAME", f"add another system's labels: {', '.join(PROFILES)}", one_of(PROFILES))
    add_prefix(parser)


def _discover(commands: Any) -> None:
    examples = "discover", "discover -o labels --compat gfd", "discover --replay node.json -o json"
    parser = _command(commands, "discover", "scan", "scan this machine once, with no cluster", *examples)
    _add_output(parser, "yaml", "labels")
    parser.add_argument("--replay", metavar="FILE", help="read a capture instead of this machine")
    _add_scan(parser)


def _run(commands: Any) -> None:
    examples = "run --node-name gpu-01 --host-root /host", "run --once --dry-run --node-name gpu-01"
    parser = _command(commands, "run", "run", "keep this machine's Node labelled", *examples)
    parser.epilog = f"{VARIABLES}\n\n{parser.epilog}"
    parser.setting("--node-name", "NAME", "this machine's Node (default NODE_NAME)", node_name)
    add_kubeconfig(parser)
    parser.setting("--interval", "SECONDS", "time between scans", seconds, "60")
    add_service(parser, 9838)
    parser.switch("--once", "scan and write once, open no port, and exit 1 unless all went well")
    parser.switch("--dry-run", "print what would be written, and write nothing")
    parser.setting("--features-file", "FILE", "write this Node Feature Discovery file instead of the Node")
    _add_scan(parser)


def _cleanup(commands: Any) -> None:
    examples = "cleanup --node-name gpu-01", "cleanup --all"
    parser = _command(commands, "cleanup", "cluster", "remove all that the agent wrote", *examples)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--node-name", metavar="NAME", type=node_name, help="one Node")
    which.add_argument("--all", action="store_true", help="every Node")
    add_kubeconfig(parser)
    add_prefix(parser)


def _get(commands: Any) -> None:
    parser = _command(commands, "get", "cluster", "show the cluster's accelerators at a glance", "get", "get -o json")
    _add_output(parser)
    add_kubeconfig(parser)
    add_prefix(parser)


def _capture(commands: Any) -> None:
    about = "save what the probes read, for --replay and bug reports"
    parser = _command(commands, "capture", "scan", about, "capture node.json")
    parser.add_argument("file", metavar="FILE")
    _add_scan(parser)


def _explain(commands: Any) -> None:
    examples = "explain 'Tesla T4' nvidia-h100", "explain --vendor amd --pci-id 1002:75a3 'AMD Radeon Graphics'"
    parser = _command(commands, "explain", "names", "show how a product name resolves, and why", *examples)
    parser.add_argument("names", metavar="NAME", nargs="+", help="a product name or a family id")
    parser.add_argument("--vendor", help="needed where the name does not tell")
    parser.add_argument("--pci-id", metavar="ID", help="the card's PCI id, such as 10de:2330")
    _add_output(parser)
    _add_presets(parser)


def _presets(commands: Any) -> None:
    parser = _command(commands, "presets", "names", "list the families and their tiers", "presets -o json")
    _add_output(parser)
    _add_presets(parser)


def _size(commands: Any) -> None:
    examples = "size nvidia-t4 --count 4", "size nvidia-a10 --percent 25 --ram 8Gi"
    parser = _command(commands, "size", "names", "work out a workload's default CPU and RAM", *examples)
    parser.add_argument("family", metavar="FAMILY", help="a family id, or `generic` for a CPU-only type")
    share = parser.add_mutually_exclusive_group()
    share.add_argument("--count", metavar="N", type=int, help="whole accelerators (default 1)")
    share.add_argument("--percent", metavar="P", help="a share of one accelerator's memory")
    parser.add_argument("--cpu", metavar="QUANTITY", help="an explicit CPU limit, capped at the default")
    parser.add_argument("--ram", metavar="QUANTITY", help="an explicit memory limit, capped at the default")
    parser.add_argument("--no-overcommit", action="store_true", help="request all of the limit")
    _add_output(parser)
    _add_presets(parser)


def _vnpu(commands: Any) -> None:
    examples = "vnpu templates 310P3", "vnpu check 310P3 vir04 vir04_3c", "vnpu layouts 910B4", "vnpu plan pool.yaml"
    parser = _command(commands, "vnpu", "vnpu", "split Ascend chips into vNPUs, on paper", *examples)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    templates = _command(actions, "templates", "vnpu", "list a chip's templates", examples[0])
    check = _command(actions, "check", "vnpu", "say whether a combination fits, and what runs out", examples[1])
    layouts = _command(actions, "layouts", "vnpu", "list the combinations that fill a chip", examples[2])
    for action in (templates, check, layouts):
        action.add_argument("chip", metavar="CHIP", help="as npu-smi names it; add -48GB for the larger 310P")
    check.add_argument("templates", metavar="TEMPLATE", nargs="+", type=str.lower)
    layouts.add_argument("--spare-cpus", action="store_true", help="also those that leave AI CPUs unused")
    _add_output(templates)
    _add_output(layouts)
    plan = _command(actions, "plan", "vnpu", "print the npu-smi commands that reach a layout", examples[3])
    plan.add_argument("file", metavar="FILE", help="the wanted layout")
    plan.add_argument("--replay", metavar="FILE", help="plan for a capture instead of this machine")
    _add_machine(plan)


_COMMANDS: dict[str, Callable[[Any], None]] = {
    build.__name__.removeprefix("_"): build
    for build in (_discover, _run, _get, _cleanup, _capture, _explain, _presets, _size, _vnpu)
}
