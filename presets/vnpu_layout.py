"""The files in which an operator says how chips are to be split: one layout, or several by name."""

import re
from typing import Any, NamedTuple

from presets.yaml_file import PresetsError, as_mapping, as_text, as_texts, read_yaml, within

# A Node's label picks a layout, so its name must be a label's value. YAML keys are read in lower case.
_LAYOUT_NAME = r"[a-z0-9]([a-z0-9_.-]{0,61}[a-z0-9])?"
# One term of a line that `vnpu layouts` prints, such as `vir04 + 2 x vir01`.
_TERM = r"(?:([0-9]{1,9}) ?x ?)?([^\s,+]+)"


class Layout(NamedTuple):
    """Lists of template names. An empty list is a whole chip."""

    pool: list[str] | None  # for every chip that `chips` does not name
    chips: dict[str, list[str]]  # by `<NPU id>/<chip id>` or by `<NPU id>`

    def wanted(self, npu: str, chip: str) -> list[str] | None:
        """None for a chip that is to be left alone."""
        whole_card = self.chips.get(npu, self.pool)
        return self.chips.get(f"{npu}/{chip}", whole_card)


Layouts = dict[str, Layout]  # by name, in lower case


def read_layout(path: str) -> Layout:
    """Raises PresetsError."""
    document = read_yaml(path)
    with within(path):
        if isinstance(document, dict) and "layouts" in document:
            raise PresetsError("this file of named layouts is for `run --vnpu-layouts`; give one layout")
        return _layout(document)


def read_layouts(path: str) -> Layouts:
    """Raises PresetsError."""
    document = read_yaml(path)
    layouts = {}
    with within(path):
        fields = as_mapping(document, ("layouts",))
        with within("layouts"):
            entries = as_mapping(fields.get("layouts"))
        for name, entry in entries.items():
            with within(f"layouts: {name}"):
                if not re.fullmatch(_LAYOUT_NAME, name):
                    raise PresetsError("a name must fit in a label: up to 63 letters, digits, `-`, `_` and `.`")
                layouts[name] = _layout(entry)
        if not layouts:
            raise PresetsError("there is no layout: write `layouts: {<name>: {all: [<template>, ...]}}`")
    return layouts


def _layout(document: Any) -> Layout:
    if not isinstance(document, dict | None):
        raise PresetsError("expected `all: [<template>, ...]`, `chips:` or both")
    fields = as_mapping(document, ("all", "chips"))
    with within("all"):
        pool = None if fields.get("all") is None else _templates(fields["all"])
    with within("chips"):
        entries = as_mapping(fields.get("chips"))
    chips = {}
    for key, entry in entries.items():
        with within(f"chips: {key}"):
            slot = _slot(key)
            if slot in chips:
                raise PresetsError("this chip is repeated")
            chips[slot] = _templates(entry)
    if pool is None and not chips:
        raise PresetsError("there is no layout: give `all`, `chips` or both")
    return Layout(pool=pool, chips=chips)


def _slot(key: str) -> str:
    """`08 / 1` is `8/1`."""
    if not re.fullmatch(r"[0-9]{1,9}( ?/ ?[0-9]{1,9})?", key):
        raise PresetsError("a chip is <NPU id>/<chip id>, or <NPU id> for all chips of a card")
    return "/".join(str(int(part)) for part in key.split("/"))


def _templates(entry: Any) -> list[str]:
    """From a list of names, or a mapping from name to how many."""
    if isinstance(entry, dict):
        return [each for name, count in entry.items() for each in _repeated(name, as_text(count))]
    names: list[str] = []
    for text in as_texts(entry):
        for count, name in re.findall(_TERM, text.lower()):
            names += _repeated(name, count or "1")
    if not names and entry != []:  # an unfinished list must not destroy a chip's vNPUs
        raise PresetsError("has no value; write [] for a whole chip")
    return names


def _repeated(name: str, count: str) -> list[str]:
    if not re.fullmatch(r"[0-9]{1,2}", count):
        raise PresetsError(f"{name[:60]}: {count[:20]!r} is not a count from 0 to 99")
    return [name] * int(count)
