"""Which keys on a Node are the agent's, and how any text becomes a valid label."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

DEFAULT_PREFIX = "accelscout.io"
MAX_LABEL = 63
# The chart's admission policy has the same pattern, and a test holds the two together.
OWNED = (
    "present|state|count|vendor|family|tier|product|memory-mib|unit-cpu|unit-ram|vnpu-capable"
    "|family[.][a-z0-9-]+([.](count|tier|memory-mib))?"
    "|vendor[.][a-z0-9]+([.](state|driver))?"
    "|series[.][a-z0-9-]+"
    "|partition[.].+"
)


class Keys(NamedTuple):
    prefix: str = DEFAULT_PREFIX

    @property
    def inventory(self) -> str:
        return f"{self.prefix}/inventory"

    @property
    def compat_record(self) -> str:
        """The annotation that lists the other systems' labels that this agent wrote."""
        return f"{self.prefix}/compat-labels"

    def inventory_of(self, node: Mapping[str, Any]) -> str | None:
        text: str | None = (node.get("annotations") or {}).get(self.inventory)
        return text

    def full(self, labels: dict[str, str]) -> dict[str, str]:
        return {f"{self.prefix}/{name}": value for name, value in labels.items()}

    def own(self, labels: dict[str, str]) -> dict[str, str]:
        """The agent's labels among a Node's, without their prefix."""
        parts = ((key.rpartition("/"), value) for key, value in labels.items())
        return {
            name: value for (prefix, _, name), value in parts if prefix == self.prefix and re.fullmatch(OWNED, name)
        }


def label_prefix(text: str) -> Keys:
    """Raises ValueError."""
    prefix = text.strip().lower().removesuffix("/")
    if not is_dns_name(prefix):
        raise ValueError("expected a DNS name such as accelscout.io")
    if re.search(r"(^|\.)(kubernetes|k8s)\.io$", prefix):
        raise ValueError("Kubernetes reserves this prefix")
    return Keys(prefix)


def is_dns_name(text: str) -> bool:
    return len(text) <= 253 and all(re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", part) for part in text.split("."))


def label_text(text: str | None, limit: int = MAX_LABEL) -> str:
    """Spaces become `-` and what a label cannot hold is dropped. The result can be empty."""
    words = re.sub(r"[^A-Za-z0-9_.\s-]", "", text or "").split()
    return "-".join(words).lstrip("-_.")[:limit].rstrip("-_.")
