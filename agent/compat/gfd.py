"""The labels of NVIDIA's GPU Feature Discovery, for one model: the most numerous, then the first by name."""

from agent.inventory.model import Inventory, Member
from agent.keys import label_text
from agent.labels import smallest_memory

_SLICE_FACTS = "product|count|memory|multiprocessors|slices[.](gi|ci)|engines[.](copy|decoder|encoder|jpeg|ofa)"
# The GPU Operator's own keys (gpu.present, gpu.deploy.*, mig.config) are beside these, and must never match.
_NAMES = (
    f"(gpu|mig-[0-9][a-z0-9.-]*)[.]({_SLICE_FACTS})",
    "gpu[.](family|clique|machine|mode|compute[.](major|minor))",
    "mig[.](capable|strategy)",
    "vgpu[.](present|host-driver-(version|branch))",
    "cuda[.](driver|runtime)(-version)?[.](full|major|minor|revision|rev)",
)
KEYS = f"nvidia[.]com/({'|'.join(_NAMES)})"
# By compute capability; the whole of it is looked up first, then its major number.
ARCHITECTURES = {
    "1": "tesla",
    "2": "fermi",
    "3": "kepler",
    "5": "maxwell",
    "6": "pascal",
    "7": "volta",
    "7.5": "turing",
    "8": "ampere",
    "8.9": "ada-lovelace",
    "9": "hopper",
    "10": "blackwell",
    "10.7": "rubin",
    "11": "blackwell",
    "12": "blackwell",
}


def labels(inventory: Inventory) -> dict[str, str]:
    models: dict[str, list[Member]] = {}
    for member in inventory.devices:
        if member.device.vendor == "nvidia" and member.device.name:
            models.setdefault(member.device.name, []).append(member)
    if not models:
        return {}
    members = models[min(models, key=lambda name: (-len(models[name]), name))]
    first, cliques = members[0].device, {member.device.clique for member in members}
    major, _, minor = (first.compute_capability or "").partition(".")
    version = dict(zip(("major", "minor", "revision"), (first.driver or "").split("."), strict=False))
    values = {
        "gpu.product": first.name,
        "gpu.count": str(len(members)),
        "gpu.memory": str(smallest_memory(members) or ""),
        "gpu.family": major and (architecture(first.compute_capability) or "undefined"),
        "gpu.compute.major": major,
        "gpu.compute.minor": minor,
        "gpu.clique": first.clique if len(cliques) == 1 else None,
        "cuda.driver-version.full": first.driver,
        **{f"cuda.driver-version.{part}": number for part, number in version.items()},
    }
    return {f"nvidia.com/{key}": text for key, value in values.items() if (text := label_text(value))}


def architecture(capability: str | None) -> str | None:
    return ARCHITECTURES.get(capability or "") or ARCHITECTURES.get((capability or "").partition(".")[0])
