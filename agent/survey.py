"""One scan of this machine, or of a capture."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent.inventory.ledger import Ledger, Snapshot
from agent.inventory.record import Record
from agent.settings import Settings as Settings  # the documented name
from presets import Presets
from probes.bus import PciFunction, read_bus
from probes.catalog import wanted_by
from probes.finding import Finding
from probes.plugins import all_probes
from probes.runner import Runner


class Survey(NamedTuple):
    snapshot: Snapshot
    findings: list[Finding]
    presets: Presets


def survey(settings: Settings, stored: Iterable[Record] = (), paused: bool = False, record: bool = False) -> Survey:
    """Scans once. `stored` holds the last good readings, and `record` keeps what the probes read for a capture."""
    probes = all_probes(settings.machine.probe_timeout)
    bus = read_bus(settings.machine.sysfs, wanted_by(probes))
    asked = [Finding.on_bus(probe, bus) for probe in probes]
    stored = tuple(stored)
    with Runner(settings.machine, record) as runner:
        for finding in asked:
            runner.start(finding, "the node is paused" if paused and finding.probe.rests else None)
        possible = {finding.vendor for finding in asked if finding.functions}
        possible |= runner.probing | {earlier.vendor for earlier in stored}
        presets = settings.load_presets((probe.vendor for probe in probes), possible)  # while the children work
        findings = runner.collect_all()
    return _conclude(settings, presets, findings, bus, stored)


def replay(settings: Settings, path: str) -> Survey:
    from probes.capture import replay_capture

    findings = replay_capture(path)
    presets = settings.load_presets(finding.vendor for finding in findings)
    return _conclude(settings, presets, findings, bus=(), stored=())


def _conclude(
    settings: Settings, presets: Presets, findings: list[Finding], bus: Sequence[PciFunction], stored: Iterable[Record]
) -> Survey:
    ledger = Ledger(presets, settings.excludes, settings.expect)
    ledger.recover(stored)
    ledger.see_bus(findings)
    for finding in findings:
        ledger.take(finding, bus)
    return Survey(ledger.snapshot(), findings, presets)
