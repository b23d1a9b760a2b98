"""NVIDIA, through NVML. `nvml` asks the library; this module says what the answers mean."""

from collections.abc import Sequence
from typing import Any

from probes import Cause, Device, Host, Partition, PciFunction, ProbeError, Reading
from probes.faults import Health
from probes.text import pci_address
from probes.vendors import nvml

NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND, GPU_IS_LOST = 3, 4, 13, 15
VGPU_GUEST = 2
FABRIC_COMPLETED = 3


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    if cards and not any(card.driver == "nvidia" for card in cards):
        # Not even a try: initialising NVML can load the module in the middle of an upgrade.
        raise ProbeError(Cause.NO_DRIVER, "no card is bound to the nvidia driver")
    return parse(host.query_library("nvml", nvml.query))


def parse(system: dict[str, Any]) -> Reading:
    gpus = system["gpus"]
    answered = [gpu for gpu in gpus if "name" in gpu and GPU_IS_LOST not in gpu["errors"].values()]
    if gpus and not answered and not any(GPU_IS_LOST in gpu["errors"].values() for gpu in gpus):
        # When every card gives the same other error, the fault is more likely this container's than theirs.
        code = next(iter(gpus[0]["errors"].values()))
        cause = Cause.NO_PERMISSION if code == NO_PERMISSION else Cause.TOOL_ERROR
        raise ProbeError(cause, f"NVML lists {len(gpus)} GPUs and can read none of them (error {code})")
    return Reading(tuple(_device(gpu, system) for gpu in answered), lost=len(gpus) - len(answered))


def _device(gpu: dict[str, Any], system: dict[str, Any]) -> Device:
    failed = system["errors"] | gpu["errors"]
    cuda, pci, capability = system.get("runtime"), gpu.get("pci"), gpu.get("compute_capability")
    unread = [field for field, code in failed.items() if code not in (NOT_SUPPORTED, FUNCTION_NOT_FOUND)]
    return Device(
        vendor="nvidia",
        name=gpu["name"],
        memory_mib=gpu.get("memory_mib", 0),
        pci=pci and pci_address(pci["address"]),
        pci_id=pci and f"{pci['id'] & 0xFFFF:04x}:{pci['id'] >> 16:04x}",
        driver=system.get("driver"),
        health="unknown" if "health" in unread else _health(gpu.get("health", {})),
        uuid=gpu.get("uuid"),
        virtual=gpu.get("virtual") == VGPU_GUEST,
        partitions=tuple(Partition(name.rpartition("MIG ")[2]) for name in gpu.get("partitions", ())),
        clique=_clique(gpu.get("clique")),
        compute_capability=capability and f"{capability[0]}.{capability[1]}",
        cores=gpu.get("cores"),
        runtime=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        unread=tuple(unread),
    )


def _health(remapping: dict[str, bool]) -> Health:
    """A pending row remap needs a reset; a failed one means that the card must be replaced."""
    return "failed" if remapping.get("failed") else "warning" if remapping.get("pending") else "ok"


def _clique(fabric: dict[str, Any] | None) -> str | None:
    """Hosts with no multi-node NVLink also report a completed fabric, with a cluster id of zero."""
    if not fabric or fabric["state"] != FABRIC_COMPLETED or fabric["status"] or not int(fabric["cluster"], 16):
        return None
    cluster = fabric["cluster"]
    return f"{cluster[:8]}-{cluster[8:12]}-{cluster[12:16]}-{cluster[16:20]}-{cluster[20:]}.{fabric['clique']}"
