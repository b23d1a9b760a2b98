"""`vnpu templates`, `check`, `layouts` and `plan`."""

from argparse import Namespace
from collections import Counter

from agent.cli.output import print_json, print_table
from agent.cli.program import note
from agent.cli.scan import machine_from
from agent.errors import Failure
from agent.survey import Settings, replay, survey
from presets import load_presets, vnpu_plan
from presets.vnpu import RESOURCES, chip_named
from presets.yaml_file import within
from probes import Device


def templates(arguments: Namespace) -> None:
    chip = chip_named(load_presets(), arguments.chip)
    if arguments.output == "json":
        print_json([{"name": name, **amounts} for name, amounts in chip.templates.items()])
    else:
        rows = {**chip.templates, "(the chip)": chip.totals}
        print_table(("name", *RESOURCES), [(name, *map(amounts.get, RESOURCES)) for name, amounts in rows.items()])


def check(arguments: Namespace) -> None:
    chip, layout = chip_named(load_presets(), arguments.chip), arguments.templates
    chip.check(layout)
    used = (f"{chip.used(layout, each)} {RESOURCES[each]} of {chip.totals[each]}" for each in chip.limits)
    print(f"It fits the {chip.id}: {', '.join(used)}.")


def layouts(arguments: Namespace) -> None:
    chip = chip_named(load_presets(), arguments.chip)
    found = chip.layouts(arguments.spare_cpus)
    if not found:
        note(f"no combination uses every AI CPU of the {chip.id}; --spare-cpus lists those that use every AI core")
    if arguments.output == "json":
        print_json(found)
        return
    for layout in found:
        print(" + ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(layout).items()))


def plan(arguments: Namespace) -> None:
    layout, settings = vnpu_plan.read_layout(arguments.file), Settings(machine_from(arguments))
    _, findings, presets = survey(settings) if arguments.replay is None else replay(settings, arguments.replay)
    finding = next(finding for finding in findings if finding.vendor == "ascend")
    if not finding.reading:
        raise Failure(f"cannot read this node's Ascend chips: {finding.error or 'it has none'}")
    with within(arguments.file):
        plans = vnpu_plan.plan(presets, layout, [_chip_state(device) for device in finding.reading.devices])
    for each in plans:
        remark = f"skipped: {each.blocked}" if each.blocked else "changes" if each.commands else "is as wanted"
        print("\n".join([f"# chip {each.slot} {remark}", *each.commands]))
    if blocked := [f"chip {each.slot}: {each.blocked}" for each in plans if each.blocked]:
        raise Failure(f"the layout cannot be reached whole: {blocked[0]}")


def _chip_state(device: Device) -> vnpu_plan.ChipState:
    npu, _, chip = (device.slot or "").partition("/")
    if not (npu + chip).isdecimal() or not all((each.id or "").isdecimal() for each in device.partitions):
        raise Failure("the reading has a chip or vNPU id that is not a number")  # these go into commands
    vnpus = tuple(vnpu_plan.Vnpu(each.profile, str(each.id), each.in_use) for each in device.partitions)
    return vnpu_plan.ChipState(
        npu, chip, device.name or "", device.memory_mib, None if "partitions" in device.unread else vnpus
    )
