"""One scan of this machine, or of a capture, and the settings that every kind of scan shares."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from agent.inventory.ledger import Ledger, Snapshot
from agent.inventory.model import Inventory
from agent.inventory.record import Record
from agent.keys import Keys
from agent.publish.patch import Metadata, Wanted
from presets import Presets, load_presets
from probes.bus import PciFunction, read_bus
from probes.catalog import wanted_by
from probes.finding import Finding
from probes.plugins import all_probes
from probes.runner import Machine, Runner


class Settings(NamedTuple):
    machine: Machine = Machine()
    presets_file: str | None = None
    excludes: Sequence[str] = ()
    profiles: Sequence[str] = ()
    keys: Keys = Keys()

    def load_presets(self, vendors: Iterable[str], only: Container[str] | None = None) -> Presets:
        return load_presets(self.presets_file, vendors, only)

    def wanted(self, inventory: Inventory) -> Wanted:
        return Wanted.of(inventory, self.keys, self.profiles)


class Survey(NamedTuple):
    snapshot: Snapshot
    findings: list[Finding]
    presets: Presets


def survey(settings: Settings, stored: Iterable[Record] = (), paused: bool = False, record: bool = False) -> Survey:
    """Scans once. `stored` holds the last good readings, and `record` keeps what the probes read for a capture."""
    probes = all_probes(settings.machine.probe_timeout)
    bus = read_bus(settings.machine.sysfs, wanted_by(probes))
    asked = [Finding.on_bus(probe, bus) for probe in probes]
    with Runner(settings.machine, record) as runner:
        for finding in asked:
            runner.start(finding, "the node is paused" if paused and finding.probe.rests else None)
        possible = {it.vendor for it in asked if it.functions or it.probe.installed}
        presets = settings.load_presets((probe.vendor for probe in probes), possible)  # while the children work
        findings = runner.collect_all()
    return _conclude(settings, presets, findings, bus, stored)


def replay(settings: Settings, path: str) -> Survey:
    from probes.capture import replay_capture

    findings = replay_capture(path)
    return _conclude(settings, settings.load_presets(finding.vendor for finding in findings), findings, (), ())


def _conclude(
    settings: Settings, presets: Presets, findings: list[Finding], bus: Sequence[PciFunction], stored: Iterable[Record]
) -> Survey:
    ledger = Ledger(presets, settings.excludes)
    ledger.recover(stored)
    for finding in findings:
        ledger.take(finding, bus)
    return Survey(ledger.snapshot(), findings, presets)


def is_paused(node: Metadata) -> bool:
    """Whether the GPU Operator has asked for NVIDIA's devices to be left alone."""
    labels = node.get("labels") or {}
    return any(key.startswith("nvidia.com/gpu.deploy.") and "paused-for-" in labels[key] for key in labels)
