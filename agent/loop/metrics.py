"""The agent's Prometheus metrics, from its last snapshot. A scrape never probes."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric

from agent.inventory.ledger import Snapshot
from agent.inventory.model import Member, State
from agent.loop.daemon import Daemon
from agent.service import Sample, build_info, metric


def collect(daemon: Daemon) -> Iterator[Metric]:
    patches = daemon.publisher.patches if daemon.publisher else {}
    results: list[Sample] = [({"result": result}, count) for result, count in patches.items()]
    yield build_info()
    yield metric("node_patches_total", "Writes to the Node or the features file.", results)
    if snapshot := daemon.snapshot:
        yield metric("last_scan_timestamp_seconds", "When a scan last ended.", [({}, daemon.last_scan)])
        yield from _node(snapshot)
        yield from _devices(snapshot)


def _node(snapshot: Snapshot) -> Iterator[Metric]:
    inventory, probes = snapshot.inventory, [report for report in snapshot.probes if report.status != "absent"]
    families = (
        ({"vendor": it.meaning.vendor, "family": it.meaning.family, "tier": it.meaning.tier.name}, it.answered)
        for it in inventory.groups
    )
    states = (({"state": state.value}, state == inventory.state) for state in State)
    successes = (({"vendor": report.vendor}, report.status == "ok") for report in probes)
    durations = (({"vendor": report.vendor}, report.seconds) for report in probes)
    yield metric("devices", "Devices that count, by family.", families)
    yield metric("node_state", "1 for the node's state, 0 for the others.", states)
    yield metric("probe_success", "Whether the vendor's last probe answered.", successes)
    yield metric("probe_duration_seconds", "How long the vendor's last probe took.", durations)


def _devices(snapshot: Snapshot) -> Iterator[Metric]:
    places = [place for view in snapshot.inventory.vendors for place in _numbered(view.members)]
    infos = ((place | _info(member), 1) for place, member in places)
    sizes = ((place, member.device.memory_mib << 20) for place, member in places if member.device.memory_mib)
    healths = ((place, member.device.health != "failed") for place, member in places)
    yield metric("device_info", "What a device is.", infos)
    yield metric("device_memory_bytes", "A device's VRAM, where it is known.", sizes)
    yield metric("device_healthy", "0 if a device has failed or is missing from its driver, else 1.", healths)


def _numbered(members: Iterable[Member]) -> Iterator[tuple[dict[str, str], Member]]:
    """By address, missing cards included, so that one card's fault renumbers no other."""
    for index, member in enumerate(sorted(members, key=lambda member: member.device.pci or "")):
        yield {"vendor": member.device.vendor, "index": str(index)}, member


def _info(member: Member) -> dict[str, str]:
    facts = {field: getattr(member.device, field) or "" for field in ("name", "pci", "uuid", "driver")}
    return {"family": member.meaning.family} | facts
