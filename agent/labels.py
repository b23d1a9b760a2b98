"""The agent's own labels, without their prefix, as a pure function of the inventory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from agent.inventory.model import Inventory, Member
from agent.keys import MAX_LABEL, label_text

MIXED = "mixed"
Pairs = Iterator[tuple[str, object]]


def own_labels(inventory: Inventory) -> dict[str, str]:
    pairs = (*_node(inventory), *_families(inventory), *_vendors(inventory), *_features(inventory))
    return {key: str(value) for key, value in sorted(pairs, key=lambda pair: pair[0]) if value not in (None, "")}


def smallest_memory(members: Sequence[Member]) -> int | None:
    """Unknown if any answering device's is: a scheduler must be able to count on it."""
    sizes = [member.device.memory_mib or 0 for member in members if member.device.memory_mib or not member.missing]
    return min(sizes, default=0) or None


def _node(inventory: Inventory) -> Pairs:
    members, vendors = inventory.members, [view.record.vendor for view in inventory.vendors if view.present]
    yield "present", "true" if vendors else "false"
    yield "state", inventory.state
    yield "count", len(inventory.devices)
    yield "vendor", _shared(vendors)
    yield "family", _shared(member.meaning.family for member in members)
    yield "tier", _shared(member.meaning.tier.name for member in members)
    yield "product", _shared(label_text(it.device.name) for it in members if it.device.name or not it.missing)
    yield "memory-mib", smallest_memory(members)
    if len(tiers := {member.meaning.tier for member in members}) == 1:
        (tier,) = tiers
        yield "unit-cpu", tier.unit_cpu
        yield "unit-ram", tier.unit_ram


def _families(inventory: Inventory) -> Pairs:
    for group in inventory.groups:
        key = f"family.{group.meaning.family}"
        yield key, "true"
        yield f"{key}.count", group.answered
        yield f"{key}.tier", group.meaning.tier.name
        yield f"{key}.memory-mib", smallest_memory(group.members)


def _vendors(inventory: Inventory) -> Pairs:
    for view in inventory.vendors:
        if view.present:
            key, speaking = (
                f"vendor.{view.record.vendor}",
                [it for it in view.members if not it.missing] or view.members,
            )
            yield key, "true"
            yield f"{key}.state", view.state
            yield f"{key}.driver", _shared(label_text(it.device.driver) for it in speaking if it.device.driver)


def _features(inventory: Inventory) -> Pairs:
    members = inventory.members
    for series in {member.meaning.series for member in members} - {None}:
        yield f"series.{series}", "true"
    yield from Counter(_partition_key(it.profile) for member in members for it in member.device.partitions).items()
    if any(member.vnpu_capable for member in members):
        yield "vnpu-capable", "true"


def _partition_key(profile: str) -> str:
    return "partition." + (label_text(profile.replace("+", "."), MAX_LABEL - len("partition.")) or "other")


def _shared(values: Iterable[str]) -> str | None:
    distinct = set(values)
    return MIXED if len(distinct) > 1 else next(iter(distinct), None)
