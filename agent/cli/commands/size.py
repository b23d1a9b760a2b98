"""`size`: a workload's default CPU and RAM."""

from typing import NamedTuple

import presets as table
from agent.cli.flags import Parser, add_output, add_presets, examples
from agent.cli.names import load_table
from agent.cli.output import print_json, print_table
from agent.cli.program import note
from presets.size import size as size_for
from presets.tiers import GENERIC


class Options(NamedTuple):
    family: str
    whole_devices: int | None
    percent: str | None
    cpu: str | None
    ram: str | None
    no_overcommit: bool
    output: str
    presets: str | None


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("size nvidia-t4 --count 4", "size nvidia-a10 --percent 25 --ram 8Gi")
    parser.add_argument("family", metavar="FAMILY", help="a family id, or `generic` for a CPU-only type")
    share = parser.add_mutually_exclusive_group()
    share.add_argument("--count", dest="whole_devices", metavar="N", type=int, help="whole accelerators (default 1)")
    share.add_argument("--percent", metavar="P", help="a share of one accelerator's memory")
    parser.add_argument("--cpu", metavar="QUANTITY", help="an explicit CPU limit, capped at the default")
    parser.add_argument("--ram", metavar="QUANTITY", help="an explicit memory limit, capped at the default")
    parser.add_argument("--no-overcommit", action="store_true", help="request all of the limit")
    add_output(parser)
    add_presets(parser)
    parser.runs(size, Options)


def size(options: Options) -> None:
    tier, remarks = GENERIC, []
    if options.family.lower() != GENERIC.name:
        meaning = table.explain(load_table(options.presets), options.family)
        tier = meaning.tier
        remarks = [] if meaning.listed else [f"{meaning.family} is unlisted, so it has the fallback tier"]
    result = size_for(
        tier,
        count=options.whole_devices,
        percent=options.percent,
        cpu=options.cpu,
        ram=options.ram,
        overcommit=not options.no_overcommit,
    )
    for remark in (*remarks, *result.capped):
        note(remark)
    if options.output == "json":
        print_json({"limits": result.limits._asdict(), "requests": result.requests._asdict()})
    else:
        print_table(("", "cpu", "memory"), [("limits", *result.limits), ("requests", *result.requests)])
