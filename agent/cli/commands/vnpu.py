"""`vnpu templates`, `check`, `layouts` and `plan`."""

from collections import Counter
from typing import NamedTuple

from agent.cli.flags import Parser, add_output, examples
from agent.cli.output import print_json, print_table
from agent.cli.program import note
from agent.cli.scan_options import MachineOptions, add_machine
from agent.errors import Failure
from agent.survey import Settings, replay, survey
from presets import load_presets, vnpu_plan
from presets.vnpu import RESOURCES, chip_named
from presets.yaml_file import within
from probes import Device


class TemplatesOptions(NamedTuple):
    chip: str
    output: str


class CheckOptions(NamedTuple):
    chip: str
    templates: list[str]


class LayoutsOptions(NamedTuple):
    chip: str
    spare_cpus: bool
    output: str


class PlanOptions(NamedTuple):
    machine: MachineOptions
    file: str
    replay: str | None


def add_arguments(parser: Parser) -> None:
    parser.epilog = examples(
        "vnpu templates 310P3", "vnpu check 310P3 vir04 vir04_3c", "vnpu layouts 910B4", "vnpu plan pool.yaml"
    )
    _add_templates(parser.subcommand("templates", "list a chip's templates"))
    _add_check(parser.subcommand("check", "say whether a combination fits, and what runs out"))
    _add_layouts(parser.subcommand("layouts", "list the combinations that fill a chip"))
    _add_plan(parser.subcommand("plan", "print the npu-smi commands that reach a layout"))


def _add_chip(parser: Parser) -> None:
    parser.add_argument("chip", metavar="CHIP", help="as npu-smi names it; add -48GB for the larger 310P")


def _add_templates(parser: Parser) -> None:
    parser.epilog = examples("vnpu templates 310P3")
    _add_chip(parser)
    add_output(parser)
    parser.runs(templates, TemplatesOptions)


def _add_check(parser: Parser) -> None:
    parser.epilog = examples("vnpu check 310P3 vir04 vir04_3c")
    _add_chip(parser)
    parser.add_argument("templates", metavar="TEMPLATE", nargs="+", type=str.lower)
    parser.runs(check, CheckOptions)


def _add_layouts(parser: Parser) -> None:
    parser.epilog = examples("vnpu layouts 910B4")
    _add_chip(parser)
    parser.add_argument("--spare-cpus", action="store_true", help="also those that leave AI CPUs unused")
    add_output(parser)
    parser.runs(layouts, LayoutsOptions)


def _add_plan(parser: Parser) -> None:
    parser.epilog = examples("vnpu plan pool.yaml")
    parser.add_argument("file", metavar="FILE", help="the wanted layout")
    parser.add_argument("--replay", metavar="FILE", help="plan for a capture instead of this machine")
    add_machine(parser)
    parser.runs(plan, PlanOptions)


def templates(options: TemplatesOptions) -> None:
    chip = chip_named(load_presets(), options.chip)
    if options.output == "json":
        print_json([{"name": name, **amounts} for name, amounts in chip.templates.items()])
    else:
        rows = {**chip.templates, "(the chip)": chip.totals}
        print_table(("name", *RESOURCES), [(name, *map(amounts.get, RESOURCES)) for name, amounts in rows.items()])


def check(options: CheckOptions) -> None:
    chip, layout = chip_named(load_presets(), options.chip), options.templates
    chip.check(layout)
    used = (f"{chip.used(layout, each)} {RESOURCES[each]} of {chip.totals[each]}" for each in chip.limits)
    print(f"It fits the {chip.id}: {', '.join(used)}.")


def layouts(options: LayoutsOptions) -> None:
    chip = chip_named(load_presets(), options.chip)
    found = chip.layouts(options.spare_cpus)
    if not found:
        note(f"no combination uses every AI CPU of the {chip.id}; --spare-cpus lists those that use every AI core")
    if options.output == "json":
        print_json(found)
        return
    for layout in found:
        print(" + ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(layout).items()))


def plan(options: PlanOptions) -> None:
    layout, settings = vnpu_plan.read_layout(options.file), Settings(options.machine.checked())
    _, findings, presets = survey(settings) if options.replay is None else replay(settings, options.replay)
    finding = next(finding for finding in findings if finding.vendor == "ascend")
    if not finding.reading:
        raise Failure(f"cannot read this node's Ascend chips: {finding.error or 'it has none'}")
    with within(options.file):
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
