"""Holds the references to the code."""

import json
import re

import pytest

from agent.cli.parser import build_parser
from agent.cli.report import ADVICE
from agent.inventory.advice import REMEDIES
from agent.keys import Label
from creator.cli import build_parser as build_creator_parser
from probes import Cause, Fault
from probes.catalog import BUILT_IN
from probes.device import FACTS
from tests.support.machine import FAULTS, H100, PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def page(name):
    return (PROJECT / "docs" / name).read_text()


def first_column(name):
    return set(re.findall(r"^\| `([^`]+)` \|", page(name), re.MULTILINE))


def flags(parser):
    for action in parser._actions:
        yield from (flag for flag in action.option_strings if flag.startswith("--"))
        for command in action.choices.values() if isinstance(action.choices, dict) else ():
            yield from flags(command)


def test_flags():
    real = {*flags(build_parser()), *flags(build_creator_parser())} - {"--help", "--version"}
    assert {word for word in first_column("commands.md") if word.startswith("--")} == real


def test_labels():
    assert first_column("labels.md") == set(Label)


def test_the_schema_describes_each_fact_that_reaches_the_node():
    described = json.loads(page("inventory.schema.json"))["$defs"]["device"]["properties"].keys()
    facts = {field for field, fact in FACTS.items() if fact.on_node != "never"}
    assert described - {"family", "tier", "count", "left"} == facts


def test_the_runbook_and_the_commands_have_a_remedy_for_each_fault():
    headings = set(re.findall(r"^## (.+)", page("runbook.md"), re.MULTILINE))
    assert headings == REMEDIES.keys() == {*Fault, "too-few", "stale", "unverified"}


def test_metrics(machine, cluster, agent, start):
    machine.nvidia([H100 | FAULTS["reset-required"]])
    cluster.install_crd()
    series = (
        agent().ready().metrics() | start("--kubeconfig", cluster.admin, program="accelscout-creator").ready().metrics()
    )
    real = {name.partition("{")[0]: set(re.findall(r'(\w+)="', name)) for name in series}
    rows = re.findall(r"^\| `(accelscout_\w+)` \|([^|]*)\|", page("monitoring.md"), re.MULTILINE)
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == real


def test_vendors_and_causes():
    assert first_column("hardware.md") == {probe.vendor for probe in BUILT_IN}
    assert [cause for cause in Cause if cause not in page("labels.md") or cause not in ADVICE] == []


def test_the_python_examples(monkeypatch):
    monkeypatch.chdir(PROJECT)
    examples = re.findall(r"```python\n(.*?)```", page("python-api.md"), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("name", ["presets.md", "vnpu.md"])
def test_console_examples(machine, monkeypatch, name):
    monkeypatch.chdir(PROJECT)
    ((words, output),) = re.findall(r"```console\n\$ accelscout ([^\n]*)\n(.*?)```", page(name), re.DOTALL)
    assert machine.run(*words.split()).stdout == output


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links(path):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE) if anchor else [anchor]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor
