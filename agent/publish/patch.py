"""The difference between a Node and what it should be, as one JSON merge patch."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from agent.compat import compat_labels
from agent.compat.ownership import claim, read_record, write_record
from agent.inventory.annotation import encode
from agent.inventory.model import Inventory
from agent.keys import Keys
from agent.labels import own_labels
from agent.publish.declared import with_declared

Metadata = dict[str, Any]


class Wanted(NamedTuple):
    """All that one inventory should put on a Node."""

    keys: Keys
    inventory: Inventory
    labels: dict[str, str]  # without the prefix
    compat: dict[str, str]
    annotation: str | None

    @classmethod
    def of(cls, inventory: Inventory, keys: Keys, profiles: Iterable[str] = ()) -> Self:
        return cls(keys, inventory, own_labels(inventory), compat_labels(inventory, profiles), encode(inventory))

    @classmethod
    def nothing(cls, keys: Keys) -> Self:
        return cls(keys, Inventory((), ()), {}, {}, None)

    @property
    def all_labels(self) -> dict[str, str]:
        return self.keys.full(self.labels) | self.compat


class Changes(NamedTuple):
    """None removes a key."""

    labels: dict[str, str | None]
    annotations: dict[str, str | None]

    def __bool__(self) -> bool:
        return bool(self.labels or self.annotations)

    def plus(self, other: "Changes") -> "Changes":
        return Changes(self.labels | other.labels, self.annotations | other.annotations)

    def patch(self, only_at_version: str | None = None) -> dict[str, Any]:
        parts = self._asdict() | {"resourceVersion": only_at_version}
        return {"metadata": {name: part for name, part in parts.items() if part}}


def own_changes(node: Metadata, wanted: Wanted) -> Changes:
    keys, annotations = wanted.keys, node.get("annotations") or {}
    found = keys.own(node.get("labels") or {})
    labels = with_declared(wanted.labels, found, wanted.inventory, annotations.get(keys.inventory))
    return Changes(
        _differing(dict.fromkeys(keys.full(found)) | keys.full(labels), keys.full(found)),
        _differing({keys.inventory: wanted.annotation}, annotations),
    )


def compat_changes(node: Metadata, wanted: Wanted) -> Changes:
    """Valid only at the Node's present version: another writer may come first at any moment."""
    key, found, annotations = wanted.keys.compat_record, node.get("labels") or {}, node.get("annotations") or {}
    owned, unwanted = claim(wanted.compat, read_record(annotations.get(key)), found)
    labels = _differing(dict.fromkeys(unwanted) | owned, found)
    return Changes(labels, _differing({key: write_record(owned)}, annotations))


def all_changes(node: Metadata, wanted: Wanted) -> Changes:
    return own_changes(node, wanted).plus(compat_changes(node, wanted))


def _differing(wanted: Mapping[str, str | None], found: Mapping[str, str]) -> dict[str, str | None]:
    return {key: value for key, value in sorted(wanted.items()) if found.get(key) != value}
