"""Autoscalers declare labels before a node boots. They stand for as long as the agent cannot name the cards."""

from agent.inventory.annotation import stored_pci_ids
from agent.inventory.model import Inventory

SUMMARY = ("family", "tier", "unit-cpu", "unit-ram")


def with_declared(
    wanted: dict[str, str], found: dict[str, str], inventory: Inventory, annotation: str | None
) -> dict[str, str]:
    """`wanted`, with the family, tier and unit labels of `found` wherever it could only say `<vendor>-unknown`."""
    unknown = [group for group in inventory.groups if not group.meaning.identified]
    if not unknown:
        return wanted
    # What the agent itself wrote for cards of other ids is no declaration: those cards are gone.
    here = {member.device.pci_id for member in inventory.members}
    families = {group.meaning.family for group in inventory.groups}
    gone = {family for family, pci_ids in stored_pci_ids(annotation).items() if not pci_ids & here} - families
    settled = gone | families
    prefixes = tuple(f"family.{group.meaning.vendor}-" for group in unknown)
    labels = wanted | {
        key: found[key] for key in found if key.startswith(prefixes) and key.split(".")[1] not in settled
    }
    summary = {key: found[key] for key in SUMMARY if key in found}
    if len(inventory.groups) == 1 and not gone and any(value != wanted[key] for key, value in summary.items()):
        labels = {key: value for key, value in labels.items() if key not in SUMMARY[1:]} | summary
    return labels
