"""Fuzzes each parser with atheris: `make fuzz`, or `python -m tests.fuzz.run SECONDS [TARGET]`. CI does not run it.

A target may refuse its input in its documented way. Anything else that it raises is a fault.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["agent", "creator", "presets", "probes"]):
    from importlib import import_module

    from agent.inventory.annotation import recover
    from agent.inventory.ledger import Ledger
    from agent.inventory.summary import BadAnnotation
    from agent.keys import Keys
    from agent.publish.patch import Wanted, changes_by_part
    from creator.instance_type import types_for
    from presets import PresetsError, load_presets, vnpu_plan
    from probes import PciFunction, ProbeError
    from probes.capture import ReplayHost, replay_capture
    from probes.catalog import BUILT_IN
    from probes.errors import CaptureError
    from probes.scrub import scrub

    VENDORS = {probe.vendor: import_module(probe.module) for probe in BUILT_IN}

from tests.support.cluster import PLATFORM
from tests.support.findings import failed, gpu
from tests.support.machine import FIXTURES, PROJECT

PRESETS, CAPTURES = load_presets(), sorted(FIXTURES.glob("*/capture.json"))
NEXT = "\n@@\n"  # between the outputs of one probe's commands


def labelled(findings, stored=None):
    ledger = Ledger(PRESETS)
    ledger.recover(recover(stored))
    for finding in findings:
        ledger.take(finding)
    wanted = Wanted.of(ledger.snapshot().inventory, Keys(), ["gfd", "gpustack", "moai"])
    changes_by_part({"name": "n", "annotations": {Keys().inventory: stored}}, wanted)


def capture(path):
    with contextlib.suppress(CaptureError):
        labelled(replay_capture(str(path)))


def presets_file(path):
    with contextlib.suppress(PresetsError):
        load_presets(str(path))


def layout_file(path):
    chips = [vnpu_plan.ChipState("8", chip, "310P3", 44280, ()) for chip in "01"]
    with contextlib.suppress(PresetsError):
        vnpu_plan.plan(PRESETS, vnpu_plan.read_layout(str(path)), chips)


def annotation(path):
    text = path.read_text(errors="replace")
    labelled([failed([gpu(0), gpu(1)])], text)
    with contextlib.suppress(BadAnnotation):
        types_for({"labels": PLATFORM, "annotations": {Keys().inventory: text}}, Keys())


def tool_target(vendor, record, bus):
    lines = [line for line, result in record["commands"].items() if "stdout" in result]

    def parse(path):
        text = path.read_text(errors="replace")
        scrub(text)
        commands = {line: {"stdout": output.split("\n")} for line, output in zip(lines, text.split(NEXT), strict=False)}
        with contextlib.suppress(ProbeError):
            VENDORS[vendor].read(ReplayHost(record | {"commands": commands}), [PciFunction(**it) for it in bus])

    return parse, [NEXT.join("\n".join(record["commands"][line]["stdout"]) for line in lines)]


def targets():
    found = {
        "capture": (capture, [path.read_text() for path in CAPTURES]),
        "presets": (presets_file, [(PROJECT / "examples/presets.yaml").read_text()]),
        "layout": (layout_file, [path.read_text() for path in PROJECT.glob("examples/vnpu-*.yaml")]),
        "annotation": (annotation, [(FIXTURES / "inventory-schema-1.json").read_text()]),
    }
    for path in CAPTURES:
        document = json.loads(path.read_text())
        for vendor, record in document["probes"].items():
            if any("stdout" in result for result in record.get("commands", {}).values()):
                found[path.parent.name] = tool_target(vendor, record, document["bus"])
    return found


def fuzz(seconds, name):
    target, seeds = targets()[name]
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_text(seed)

        def one_input(data):
            (path := Path(folder, "input")).write_bytes(data)
            target(path)

        flags = f"-max_total_time={seconds}", "-timeout=5", f"-artifact_prefix={tempfile.gettempdir()}/"
        atheris.Setup([name, str(corpus), *flags], one_input)
        atheris.Fuzz()


def main(seconds, name=None):
    if name:
        return fuzz(seconds, name)
    faults = 0
    for each in targets():
        done = subprocess.run(
            [sys.executable, "-m", __spec__.name, seconds, each], capture_output=True, errors="replace"
        )
        print(f"{each}: {done.stderr.splitlines()[-1]}", done.stdout[-1500:] if done.returncode else "", flush=True)
        faults += bool(done.returncode)
    return faults


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
