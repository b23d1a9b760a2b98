"""The labels of gpustack-operator: a set for each vendor, and one for each product."""

import re
import zlib

from agent.compat.gfd import architecture
from agent.inventory.model import Inventory, Member
from agent.keys import MAX_LABEL, label_text
from agent.labels import smallest_memory

KEYS = "feature[.]gpustack[.]ai/acceleratable|acceleratable[.]feature[.]gpustack[.]ai/.+"
MAX_PRODUCT_KEY = MAX_LABEL - len(".product")


def labels(inventory: Inventory) -> dict[str, str]:
    values: dict[str, str | None] = {}
    products: dict[str, list[Member]] = {}
    for member in inventory.devices:
        device = member.device
        values[device.vendor] = "true"
        for key, version in (("driver-version", device.driver), ("runtime-version", device.runtime)):
            values[f"{device.vendor}.{key}"] = values.get(f"{device.vendor}.{key}") or version
        if device.name:
            products.setdefault(_product_key(device.vendor, device.name), []).append(member)
    for key, members in products.items():
        values |= {key: "true"} | {f"{key}.{fact}": value for fact, value in _facts(members).items()}
    found = {f"acceleratable.feature.gpustack.ai/{key}": text for key in values if (text := label_text(values[key]))}
    return found | {"feature.gpustack.ai/acceleratable": "true"} if found else {}


def _product_key(vendor: str, name: str) -> str:
    model = label_text(re.sub(rf"^{vendor}(\(r\))?[\s_-]*", "", name.lower()), 200)
    key = f"{vendor}-{model}"
    if model and len(key) <= MAX_PRODUCT_KEY:
        return key
    return f"{label_text(key, MAX_PRODUCT_KEY - 9)}-{zlib.crc32(name.encode()):08x}"


def _facts(members: list[Member]) -> dict[str, str | None]:
    first, mib = members[0].device, smallest_memory(members)
    return {
        "product": first.name,
        "count": str(len(members)),
        "memory": None if not mib else f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi",
        "cores": str(first.cores or ""),
        "family": (architecture(first.compute_capability) or "").title(),
        "comcap": first.compute_capability,
    }
