"""`discover`: one scan, with no cluster."""

from typing import NamedTuple

from agent.cli.flags import Parser, add_output, examples
from agent.cli.output import print_json
from agent.cli.scan_options import ScanOptions, add_scan
from agent.errors import Failure
from agent.inventory.annotation import member_json
from agent.inventory.ledger import Snapshot
from agent.publish.patch import Wanted
from agent.survey import replay, survey


class Options(NamedTuple):
    scan: ScanOptions
    output: str
    replay: str | None


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples("discover", "discover -o labels --compat gfd", "discover --replay node.json -o json")
    add_output(parser, "yaml", "labels")
    parser.add_argument("--replay", metavar="FILE", help="read a capture instead of this machine")
    add_scan(parser)
    parser.runs(discover, Options)


def discover(options: Options) -> None:
    settings = options.scan.settings()
    snapshot = (survey(settings) if options.replay is None else replay(settings, options.replay)).snapshot
    wanted = settings.wanted(snapshot.inventory)
    if options.output == "json":
        print_json(_document(snapshot, wanted))
    elif options.output == "yaml":
        import yaml

        print(yaml.safe_dump(_document(snapshot, wanted), sort_keys=False), end="")
    elif options.output == "labels":
        print("\n".join(f"{key}={value}" for key, value in wanted.all_labels.items()))
    else:
        from agent.cli.report import print_report

        print_report(snapshot)
    require_answers(snapshot)


def require_answers(snapshot: Snapshot) -> None:
    if snapshot.failures:
        raise Failure("; ".join(f"the {report.vendor} probe failed: {report.error}" for report in snapshot.failures))


def _document(snapshot: Snapshot, wanted: Wanted) -> dict[str, object]:
    inventory = snapshot.inventory
    return {
        "schema": 1,
        "state": inventory.state.value,
        "reason": inventory.reason,
        "devices": [member_json(member) | {"uuid": member.device.uuid} for member in inventory.devices],
        "passthrough": [
            {"vendor": view.record.vendor, "pci": card.address, "pci_id": card.pci_id}
            for view in inventory.vendors
            for card in view.record.passthrough
        ],
        "probes": [
            {"vendor": it.vendor, "status": it.status, "error": it.error, "cause": it.cause and it.cause.value}
            for it in snapshot.probes
        ],
        "labels": wanted.all_labels,
        "annotations": {wanted.keys.inventory: wanted.annotation},
    }
