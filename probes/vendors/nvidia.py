"""NVIDIA, through NVML. `nvml` asks the library; this module says which devices the answers describe."""

from collections.abc import Sequence

from probes import Cause, Device, Host, Partition, PciFunction, ProbeError, Reading
from probes.device import FACTS
from probes.faults import Fault
from probes.locate import NVML, find_nvml
from probes.text import pci_address
from probes.vendors import nvml
from probes.vendors.nvidia_confidential import check_safe_to_open
from probes.vendors.nvidia_details import mig_profile, with_details
from probes.vendors.nvidia_health import FABRIC_COMPLETED, short_of_links, with_health
from probes.vendors.nvml import REFUSED, UNSUPPORTED, Code, Fabric, Gpu, System

VGPU_GUEST = 2
HOST_MODES = (3, 4)  # the card serves vGPU or vSGA guests
DISPLAY_NAMES = ("DGX Display", "NVIDIA DGX Display")
# A query is named after the field of `Device` that it feeds. These feed others.
FIELDS_BY_QUERY = {"mig_mode": ("split_mode",), "pci": ("pci", "pci_id"), "health": ()}


def read(host: Host, cards: Sequence[PciFunction]) -> Reading:
    if cards and not any(card.driver == "nvidia" for card in cards):
        # Not even a try: initialising NVML can load the module in the middle of an upgrade.
        raise ProbeError(Cause.NO_DRIVER, "no card is bound to the nvidia driver")
    system: System = host.query_library("nvml", lambda _root: _query(host))
    _check_any_answered(system["gpus"])

    answered = [gpu for gpu in system["gpus"] if _answered(gpu)]
    guests = [gpu for gpu in answered if gpu.get("virtual") in HOST_MODES]
    displays = [gpu for gpu in answered if gpu["name"] in DISPLAY_NAMES]
    compute = [gpu for gpu in answered if gpu not in guests and gpu not in displays]

    cards_by_address = {card.address: card for card in cards}
    links_down = short_of_links(compute)
    devices = []
    for gpu in compute:
        device = _device(gpu, system)
        device = with_health(device, gpu, links_down="pci" in gpu and gpu["pci"]["address"] in links_down)
        devices.append(with_details(device, gpu, cards_by_address.get(device.pci or ""), host))

    closed = [_closed_device(gpu, card, devices) for gpu, card in _closed_cards(system["gpus"], cards)]
    return Reading(
        devices=(*devices, *closed),
        lost=len(system["gpus"]) - len(answered) - len(closed),
        guests=tuple(filter(None, map(_address, guests))),
        displays=tuple(filter(None, map(_address, displays))),
    )


def _query(host: Host) -> System:
    library = find_nvml(host.machine.host_root, host.machine.driver_root)
    if not library:
        problem = f"{NVML} is not in the loader's cache or under any driver root; name its root with --driver-root"
        raise ProbeError(Cause.NOT_INSTALLED, problem)
    check_safe_to_open(host)
    return nvml.query(library)


def _answered(gpu: Gpu) -> bool:
    return "name" in gpu and Code.GPU_IS_LOST not in gpu["errors"].values()


def _check_any_answered(gpus: Sequence[Gpu]) -> None:
    """When no card answers and none says why, the fault is more likely this container's than theirs."""
    codes = [code for gpu in gpus for code in gpu["errors"].values()]
    if not gpus or any(map(_answered, gpus)) or Code.GPU_IS_LOST in codes or Code.RESET_REQUIRED in codes:
        return
    errors = gpus[0]["errors"]
    code = errors.get("handle") or errors["name"]
    cause = Cause.NO_PERMISSION if code in REFUSED else Cause.TOOL_ERROR
    raise ProbeError(cause, f"NVML lists {len(gpus)} GPUs and can read none of them (error {code})")


def _device(gpu: Gpu, system: System) -> Device:
    cuda = system.get("runtime")
    pci = gpu.get("pci")
    capability = gpu.get("compute_capability")
    partitions = tuple(Partition(mig_profile(name)) for name in gpu.get("partitions", ()))
    return Device(
        vendor="nvidia",
        name=gpu["name"],
        memory_mib=gpu.get("memory_mib"),
        pci=_address(gpu),
        pci_id=f"{pci['id'] & 0xFFFF:04x}:{pci['id'] >> 16:04x}" if pci else None,
        driver=system.get("driver"),
        uuid=gpu.get("uuid"),
        serial=gpu.get("serial"),
        firmware=gpu.get("firmware"),
        virtual=gpu.get("virtual") == VGPU_GUEST,
        partitions=partitions,
        split_mode=gpu.get("mig_mode", False),
        clique=_clique(gpu.get("clique")),
        compute_capability=".".join(map(str, capability)) if capability else None,
        cores=gpu.get("cores"),
        runtime=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        unread=_unread_fields(system["errors"] | gpu["errors"]),
    )


def _unread_fields(errors: dict[str, int]) -> tuple[str, ...]:
    """A refusal counts: a card in MIG mode may refuse to tell its memory, which is still what it was."""
    queries = [query for query, code in errors.items() if code not in UNSUPPORTED]
    return tuple(field for query in queries for field in FIELDS_BY_QUERY.get(query, (query,)) if field in FACTS)


def _address(gpu: Gpu) -> str | None:
    return pci_address(gpu["pci"]["address"]) if "pci" in gpu else None


def _clique(fabric: Fabric | None) -> str | None:
    """Hosts with no multi-node NVLink also report a completed fabric, with a cluster id of zero."""
    if not fabric or fabric["state"] != FABRIC_COMPLETED or fabric["status"] or not int(fabric["cluster"], 16):
        return None
    cluster = fabric["cluster"]
    return f"{cluster[:8]}-{cluster[8:12]}-{cluster[12:16]}-{cluster[16:20]}-{cluster[20:]}.{fabric['clique']}"


def _is_closed(gpu: Gpu) -> bool:
    """It did not answer, and yet it is not lost: it needs a reset, or this process may not open it."""
    errors = gpu["errors"]
    if _answered(gpu) or Code.GPU_IS_LOST in errors.values():
        return False
    return Code.RESET_REQUIRED in errors.values() or errors.get("handle", errors.get("name")) in REFUSED


def _closed_cards(gpus: Sequence[Gpu], cards: Sequence[PciFunction]) -> list[tuple[Gpu, PciFunction]]:
    """Finds each closed GPU on the bus, among the cards that no answer claims. NVML lists them in the bus's order."""
    claimed = {_address(gpu) for gpu in gpus if _answered(gpu)}
    unclaimed = [card for card in cards if card.driver == "nvidia" and card.address not in claimed]
    silent = [gpu for gpu in gpus if not _answered(gpu)]
    if len(silent) != len(unclaimed):
        silent = [gpu for gpu in silent if _is_closed(gpu)]  # the lost ones may have left the bus
    if len(silent) != len(unclaimed):
        return []  # with no sure place, they count as lost
    return [(gpu, card) for gpu, card in zip(silent, unclaimed, strict=True) if _is_closed(gpu)]


def _closed_device(gpu: Gpu, card: PciFunction, others: Sequence[Device]) -> Device:
    """It keeps the facts of its last reading. Until there is one, a card of the same id stands in for its model."""
    sibling = next((other for other in others if other.pci_id == card.id), Device("nvidia"))
    model = {field: getattr(sibling, field) for field, fact in FACTS.items() if fact.about == "model"}
    device = Device(**model)._replace(
        pci=card.address,
        pci_id=card.id,
        compute_capability=sibling.compute_capability,
        cores=sibling.cores,
        runtime=sibling.runtime,
    )
    unread = tuple(field for field in FACTS if field not in ("health", "faults") and not getattr(device, field))
    device = device._replace(unread=(*unread, Fault.MEMORY_FAILED))
    return device.with_faults(Fault.RESET_REQUIRED) if Code.RESET_REQUIRED in gpu["errors"].values() else device
