"""`size`: a workload's default CPU and RAM."""

import re
from typing import NamedTuple

import presets as table
from agent.cli.cluster_options import ClusterOptions, add_cluster
from agent.cli.flags import Parser, add_output, add_presets, examples
from agent.cli.names import load_table
from agent.cli.output import print_json, print_table
from agent.cli.program import note
from agent.errors import Failure
from agent.keys import is_dns_name
from agent.kube.errors import ApiError
from presets.size import Unit
from presets.size import size as size_for
from presets.tiers import GENERIC

INSTANCE_TYPES = "/apis/accelscout.io/v1alpha1/instancetypes"
_PLATFORM = r"-(linux|windows)-[a-z0-9]+$"  # what a type's name has after its family


class Options(NamedTuple):
    family: str
    whole_devices: int | None
    percent: str | None
    cpu: str | None
    ram: str | None
    no_overcommit: bool
    output: str
    presets: str | None
    cluster: ClusterOptions


class Basis(NamedTuple):
    """The unit that a name stands for, and what the user should know of how it was found."""

    unit: table.Tier | Unit
    remarks: tuple[str, ...] = ()


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples(
        "size nvidia-t4 --count 4",
        "size nvidia-a10 --percent 25 --ram 8Gi",
        "size nvidia-h100-linux-amd64 --context production",
    )
    about = "a family id, `generic` for CPU only, or an InstanceType: --kubeconfig or --context reads it from a cluster"
    parser.add_argument("family", metavar="FAMILY|TYPE", help=about)
    share = parser.add_mutually_exclusive_group()
    share.add_argument("--count", dest="whole_devices", metavar="N", type=int, help="whole accelerators (default 1)")
    share.add_argument("--percent", metavar="P", help="a share of one accelerator's memory")
    parser.add_argument("--cpu", metavar="QUANTITY", help="an explicit CPU limit, capped at the default")
    parser.add_argument("--ram", metavar="QUANTITY", help="an explicit memory limit, capped at the default")
    parser.add_argument("--no-overcommit", action="store_true", help="request all of the limit")
    add_output(parser)
    add_presets(parser)
    add_cluster(parser)
    parser.runs(size, Options)


def size(options: Options) -> None:
    in_cluster = options.cluster.kubeconfig or options.cluster.context
    basis = _from_cluster(options) if in_cluster else _from_presets(options)
    result = size_for(
        basis.unit,
        count=options.whole_devices,
        percent=options.percent,
        cpu=options.cpu,
        ram=options.ram,
        overcommit=not options.no_overcommit,
    )
    for remark in (*basis.remarks, *result.capped):
        note(remark)
    if options.output == "json":
        print_json({"limits": result.limits._asdict(), "requests": result.requests._asdict()})
    else:
        print_table(("", "cpu", "memory"), [("limits", *result.limits), ("requests", *result.requests)])


def _from_presets(options: Options) -> Basis:
    name = re.sub(_PLATFORM, "", options.family.strip(), flags=re.IGNORECASE)
    if name.lower() == GENERIC.name:
        return Basis(GENERIC)
    meaning = table.explain(load_table(options.presets), name)
    remarks = []
    if name.lower() != meaning.family:
        remarks.append(
            f"took {options.family} for the family {meaning.family}; --kubeconfig reads a cluster's own type"
        )
    if not meaning.listed:
        remarks.append(f"{meaning.family} is unlisted, so it has the fallback tier")
    return Basis(meaning.tier, tuple(remarks))


def _from_cluster(options: Options) -> Basis:
    name = options.family.strip().lower()
    if not is_dns_name(name):
        raise Failure(f"{options.family[:80]!r} cannot be the name of an InstanceType")
    client = options.cluster.client()
    try:
        resources = client.get_whole(f"{INSTANCE_TYPES}/{name}")["spec"]["unitResources"]
    except ApiError as error:
        if error.status != 404:
            raise
        missing = f"{client.server} has no InstanceType named {name}"
        if name != GENERIC.name and name not in load_table(options.presets).families:
            raise Failure(f"{missing}: `kubectl get instancetypes` lists them") from error
        return Basis(_from_presets(options).unit, (f"{missing}, so this is the size of that family's preset",))
    return Basis(Unit.parse(cpu=str(resources["cpu"]), ram=str(resources["ram"])))
