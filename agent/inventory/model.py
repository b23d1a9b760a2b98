"""The records of all vendors, seen through today's presets and excludes."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from agent.inventory.exclude import is_excluded
from agent.inventory.record import Record, Source
from presets import Presets, Resolution, resolve
from presets.vnpu import find_chip
from probes import Device


class State(StrEnum):
    """From best to worst."""

    READY = "ready"
    STALE = "stale"
    UNVERIFIED = "unverified"
    DEGRADED = "degraded"


class Member(NamedTuple):
    """A device and what its name means."""

    device: Device
    meaning: Resolution
    missing: bool = False
    vnpu_capable: bool = False


class VendorView(NamedTuple):
    record: Record
    members: tuple[Member, ...]  # without the excluded
    state: State
    reason: str | None

    @property
    def present(self) -> bool:
        return bool(self.members or self.record.lost)


class Group(NamedTuple):
    """One family's devices."""

    meaning: Resolution
    state: State
    members: tuple[Member, ...]

    @property
    def answered(self) -> int:
        return sum(not member.missing for member in self.members)


class Inventory(NamedTuple):
    vendors: tuple[VendorView, ...]
    groups: tuple[Group, ...]

    @property
    def state(self) -> State:
        return max((view.state for view in self.vendors), key=list(State).index, default=State.READY)

    @property
    def reason(self) -> str | None:
        return "; ".join(f"{view.record.vendor}: {view.reason}" for view in self.vendors if view.reason) or None

    @property
    def members(self) -> list[Member]:
        """All that the labels speak of: with cards that are on the bus and do not answer."""
        return [member for group in self.groups for member in group.members]

    @property
    def devices(self) -> list[Member]:
        """All that count."""
        return [member for view in self.vendors for member in view.members if not member.missing]


def build_inventory(records: Iterable[Record], presets: Presets, excludes: Sequence[str] = ()) -> Inventory:
    meanings: dict[object, tuple[Resolution, bool]] = {}
    views = []
    for record in sorted(records):
        members = []
        for missing, devices in ((False, record.devices), (True, record.missing)):
            for device in devices:
                if (model := (device.vendor, device.name, device.pci_id, device.virtual)) not in meanings:
                    splits = device.vendor == "ascend" and find_chip(presets, device.name or "") is not None
                    meanings[model] = resolve(presets, *model), splits
                meaning, splits = meanings[model]
                if not is_excluded(excludes, meaning.family, device.pci_id, device.pci):
                    members.append(Member(device, meaning, missing, splits))
        if record.devices or record.missing or record.lost or record.passthrough:
            views.append(VendorView(record, tuple(members), *_state(record, members)))
    return Inventory(tuple(views), tuple(group for view in views for group in _groups(view)))


def _state(record: Record, members: Sequence[Member]) -> tuple[State, str | None]:
    """The reason is the same on every scan for as long as the fault is, because it is stored on the Node."""
    faults = {
        "not-in-driver": [member.device.pci for member in members if member.missing],
        "unhealthy": [it.pci or it.slot for it, _, missing, _ in members if it.health == "failed" and not missing],
    }
    reasons = [f"{fault} ({_some(places)})" for fault, places in faults.items() if places]
    reasons += [f"lost ({record.lost})"] if record.lost else []
    if reasons:
        return State.DEGRADED, ", ".join(filter(None, [*reasons, record.cause]))
    if not members or record.source == Source.PROBE:
        return State.READY, None
    return State.UNVERIFIED if record.source == Source.BUS else State.STALE, record.cause


def _some(places: Sequence[str | None]) -> str:
    shown = " ".join(place or "no-address" for place in places[:4])
    return shown if len(places) <= 4 else f"{shown} and {len(places) - 4} more"


def _groups(view: VendorView) -> list[Group]:
    # A dead card of unknown model is no evidence that the node has become mixed.
    telling = [member for member in view.members if member.meaning.identified or not member.missing]
    families: dict[str, list[Member]] = {}
    for member in telling or view.members:
        families.setdefault(member.meaning.family, []).append(member)
    return [Group(members[0].meaning, view.state, tuple(members)) for _, members in sorted(families.items())]
