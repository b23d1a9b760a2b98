"""A vendor's state, and why. A reason is stored on the Node, so it stays the same for as long as the fault does."""

from collections.abc import Sequence

from agent.inventory.model import Member, State
from agent.inventory.record import Record, Source
from probes import Fault

MAX_PLACES = 4


def vendor_state(record: Record, members: Sequence[Member], vanished: Sequence[Member]) -> tuple[State, str | None]:
    if faults := _faults(record, members, vanished):
        causes = [record.cause] if record.cause and members else []
        return State.DEGRADED, ", ".join(faults + causes)
    if not members or record.source == Source.PROBE:
        return State.READY, None
    if record.source == Source.BUS:
        return State.UNVERIFIED, record.cause
    return State.STALE, record.cause


def _faults(record: Record, members: Sequence[Member], vanished: Sequence[Member]) -> list[str]:
    missing = [member for member in members if member.missing]
    unhealthy = [member for member in members if member.device.health == "failed" and not member.missing]
    places = {
        "not-in-driver": [member.place for member in missing if Fault.LOST not in member.device.faults],
        "lost": [member.place for member in missing if Fault.LOST in member.device.faults],
        "unhealthy": [f"{member.place}: {_failures(member)}" for member in unhealthy],
        "vanished": [member.place for member in vanished],
    }
    faults = [f"{fault} ({_some(where)})" for fault, where in places.items() if where]
    if record.lost:
        faults.append(f"lost ({record.lost})")
    return faults


def _failures(member: Member) -> str:
    return " ".join(fault for fault in member.device.faults if fault.health == "failed")


def _some(places: Sequence[str]) -> str:
    shown = ", ".join(places[:MAX_PLACES])
    return shown if len(places) <= MAX_PLACES else f"{shown} and {len(places) - MAX_PLACES} more"
