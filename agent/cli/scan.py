"""`discover` and `capture`."""

import os
from argparse import Namespace

from agent.cli.output import print_json
from agent.cli.program import note
from agent.errors import Failure
from agent.inventory.annotation import member_json
from agent.inventory.ledger import Snapshot
from agent.publish.patch import Wanted
from agent.survey import Settings, replay, survey
from probes.runner import Machine


def discover(arguments: Namespace) -> None:
    settings = settings_from(arguments)
    snapshot = (survey(settings) if arguments.replay is None else replay(settings, arguments.replay)).snapshot
    wanted = settings.wanted(snapshot.inventory)
    if arguments.output == "json":
        print_json(_document(snapshot, wanted))
    elif arguments.output == "yaml":
        import yaml

        print(yaml.safe_dump(_document(snapshot, wanted), sort_keys=False), end="")
    elif arguments.output == "labels":
        print("\n".join(f"{key}={value}" for key, value in wanted.all_labels.items()))
    else:
        from agent.cli.report import print_report

        print_report(snapshot)
    require_answers(snapshot)


def capture(arguments: Namespace) -> None:
    from probes.capture import save_capture

    snapshot, findings, _ = survey(settings_from(arguments), record=True)
    save_capture(arguments.file, findings)
    failed = "".join(f"; the {report.vendor} probe failed, and that is in it" for report in snapshot.failures)
    note(f"saved {arguments.file}{failed}")


def machine_from(arguments: Namespace) -> Machine:
    if arguments.host_root and not os.path.isdir(arguments.host_root):
        raise Failure(f"the host root {arguments.host_root} is not a folder")
    root = os.path.abspath(arguments.host_root) if arguments.host_root else None
    return Machine(os.path.abspath(arguments.sysfs), root, arguments.probe_timeout)


def settings_from(arguments: Namespace) -> Settings:
    if {"moai", "moai-2026"} <= set(arguments.compat):
        arguments.usage_error("--compat moai and moai-2026 write the same keys; choose one")
    return Settings(
        machine_from(arguments), arguments.presets, arguments.exclude, arguments.compat, arguments.label_prefix
    )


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
