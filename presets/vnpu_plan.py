"""From a layout file and a node's chips to the `npu-smi set` commands between them. Nothing here runs one."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from presets.table import Presets
from presets.vnpu import chip_named
from presets.yaml_file import PresetsError, as_mapping, as_text, as_texts, read_yaml, within


class Vnpu(NamedTuple):
    template: str
    id: str
    in_use: bool


class ChipState(NamedTuple):
    npu: str
    chip: str
    name: str
    memory_mib: int | None
    vnpus: tuple[Vnpu, ...] | None  # None if they could not be read

    @property
    def slot(self) -> str:
        return f"{self.npu}/{self.chip}"


class ChipPlan(NamedTuple):
    slot: str
    commands: tuple[str, ...] = ()
    blocked: str | None = None


class Layout(NamedTuple):
    """`chips` is by `<NPU id>/<chip id>` or by `<NPU id>`. An empty list is a whole chip."""

    pool: list[str] | None
    chips: dict[str, list[str]]

    def wanted(self, state: ChipState) -> list[str] | None:
        return self.chips.get(state.slot, self.chips.get(state.npu, self.pool))


def read_layout(path: str) -> Layout:
    document = read_yaml(path)
    with within(path):
        fields, chips = as_mapping(document, ("all", "chips")), {}
        with within("all"):
            pool = None if fields.get("all") is None else _templates(fields["all"])
        with within("chips"):
            entries = as_mapping(fields.get("chips"))
        for key, entry in entries.items():
            with within(f"chips: {key}"):
                if not re.fullmatch(r"[0-9]{1,9}( ?/ ?[0-9]{1,9})?", key):
                    raise PresetsError("a chip is <NPU id>/<chip id>, or <NPU id> for all chips of a card")
                if (slot := "/".join(str(int(part)) for part in key.split("/"))) in chips:
                    raise PresetsError("this chip is repeated")
                chips[slot] = _templates(entry)
        if pool is None and not chips:
            raise PresetsError("there is no layout: give `all`, `chips` or both")
    return Layout(pool, chips)


def plan(presets: Presets, layout: Layout, states: Sequence[ChipState]) -> list[ChipPlan]:
    """One plan for each chip that the layout covers. Raises PresetsError if the layout is wrong for this node."""
    slots = [state.slot for state in states]
    for key in sorted(layout.chips.keys() - {*slots, *(state.npu for state in states)}):
        raise PresetsError(f"chips: {key}: this node has no such chip; it has {', '.join(slots)}")
    plans = []
    for npu in dict.fromkeys(state.npu for state in states):
        plans += _plan_card(presets, layout, [state for state in states if state.npu == npu])
    return plans


def _templates(entry: Any) -> list[str]:
    """A list of names, or a mapping from name to how many."""
    if entry is None:
        raise PresetsError("has no value; write [] for a whole chip")
    if not isinstance(entry, dict):
        return [name for text in as_texts(entry) for name in re.findall(r"[^\s,+]+", text.lower())]
    for name, count in entry.items():
        if not re.fullmatch(r"[0-9]{1,2}", as_text(count)):
            raise PresetsError(f"{name[:60]}: {count[:20]!r} is not a count from 0 to 99")
    return [name for name, count in entry.items() for _ in range(int(count))]


def _plan_card(presets: Presets, layout: Layout, states: list[ChipState]) -> list[ChipPlan]:
    """The chips of one card must be all split or all whole, so they change together or not at all."""
    wanted = {state: layout.wanted(state) for state in states}
    plans = [_plan_chip(presets, state, names) for state, names in wanted.items() if names is not None]
    split = {bool(state.vnpus if names is None else names) for state, names in wanted.items()}
    if plans and len(split) > 1:
        raise PresetsError(f"NPU {states[0].npu}: the chips of one card must be all split or all whole")
    if stuck := next((each for each in plans if each.blocked), None):
        waits = f"it waits for chip {stuck.slot} of the same card"
        return [ChipPlan(each.slot, blocked=waits) if each.commands else each for each in plans]
    return plans


def _plan_chip(presets: Presets, state: ChipState, wanted: list[str]) -> ChipPlan:
    if wanted:
        with within(f"chip {state.slot}"):
            chip = chip_named(presets, state.name, state.memory_mib)
            chip.check(wanted)
        wanted = sorted(wanted, key=lambda name: -chip.templates[name]["ai_cores"])  # the large ones need whole groups
    if state.vnpus is None:
        return ChipPlan(state.slot, blocked="npu-smi did not list its vNPUs; plan as root on the host")
    missing, surplus = Counter(wanted), []
    for vnpu in sorted(state.vnpus, key=lambda vnpu: not vnpu.in_use):
        if missing[vnpu.template]:
            missing[vnpu.template] -= 1
        else:
            surplus.append(vnpu)
    if busy := [f"{vnpu.id} ({vnpu.template})" for vnpu in surplus if vnpu.in_use]:
        return ChipPlan(state.slot, blocked=f"the layout has no place for a vNPU in use: {', '.join(busy)}")
    target = f"-i {state.npu} -c {state.chip}"
    destroy = [f"npu-smi set -t destroy-vnpu {target} -v {vnpu.id}" for vnpu in surplus]
    return ChipPlan(
        state.slot, (*destroy, *(f"npu-smi set -t create-vnpu {target} -f {n}" for n in missing.elements()))
    )
