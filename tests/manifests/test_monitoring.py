import contextlib
import json
import re
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from probes.faults import Fault
from tests.support.chart import CHART
from tests.support.machine import FAULTS, H100, PROJECT, T4, Machine
from tests.support.processes import eventually, fetch, find_program, unused_port

RULES = CHART / "monitoring/alerts.yaml"
CASES = Path(__file__).with_name("alert_cases.yaml")
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if "alert" in rule}
PANELS = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]


def promtool(*words, given=None):
    done = subprocess.run([find_program("promtool"), *words], input=given, capture_output=True, text=True)
    return done.returncode, (done.stdout + done.stderr).strip()


def test_the_alert_rules():
    code, said = promtool("test", "rules", CASES)
    assert code == 0, said


def test_each_alert_fires_in_a_case_and_is_in_the_manual():
    cases = [case for group in yaml.safe_load(CASES.read_text())["tests"] for case in group["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == set(ALERTS)
    manual = (PROJECT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"^\| (Accelscout\w+) \|", manual, re.MULTILINE)) == set(ALERTS)


@pytest.mark.parametrize("name", ["AccelscoutDeviceFailed", "AccelscoutDeviceWarning"])
def test_the_alerts_divide_the_faults_as_the_agent_does(name):
    (listed,) = re.findall(r'fault[=!]~"(.*)"', ALERTS[name]["expr"])
    assert set(listed.split("|")) == {fault.value for fault in Fault if fault.health == "failed"}


def test_each_runbook_link_leads_to_a_heading():
    links = {rule["annotations"]["runbook"] for rule in ALERTS.values() if "runbook" in rule["annotations"]}
    for link in {link.replace("{{ $labels.fault }}", fault) for link in links for fault in Fault}:
        page, _, anchor = link.partition("#")
        headings = re.findall(r"^#+ (.+)", (PROJECT / page).read_text(), re.MULTILINE)
        assert anchor in [heading.strip("`").lower().replace(" ", "-") for heading in headings], link


@pytest.fixture
def dead_port():
    """A loopback port that is ours, and refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def kubeconfig_for(port, folder):
    config = {
        "current-context": "dead",
        "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "dead"}}],
        "clusters": [{"name": "dead", "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "users": [{"name": "dead", "user": {"token": "unused"}}],
    }
    (path := folder / "kubeconfig").write_text(json.dumps(config))
    return path


@contextlib.contextmanager
def prometheus(folder, targets):
    """Takes the labels of each port to scrape, and yields a function that gives a query's series."""
    scraped = [{"targets": [f"127.0.0.1:{port}"], "labels": labels} for port, labels in targets.items()]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "accelscout/accelscout", "static_configs": scraped}],
    }
    (path := folder / "prometheus.yaml").write_text(json.dumps(config))
    port = unused_port()

    def ask(query):
        status, body = fetch(port, f"/api/v1/query?query={quote(query)}")
        return json.loads(body)["data"]["result"] if status == 200 else []

    flags = f"--config.file={path}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{port}"
    with subprocess.Popen([find_program("prometheus"), *flags], stderr=subprocess.DEVNULL) as server:
        try:
            yield ask
        finally:
            server.kill()


def test_prometheus_answers_the_dashboard_and_the_alerts_from_real_metrics(machine, start, tmp_path, dead_port):
    machine.nvidia([H100, H100 | FAULTS["reset-required"], T4])
    machine.plug("0000:05:00.0", "cabc:0370")
    unreachable = kubeconfig_for(dead_port, tmp_path)
    cut_off = start(
        "run", "--node-name=cut-off", "--kubeconfig", unreachable, "--sysfs", Machine(tmp_path / "bare").sysfs
    )
    creator = start("--fence", "--kubeconfig", unreachable, program="accelscout-creator")
    agent = start("run", "--features-file", tmp_path / "features").ready()
    for service in (agent, creator):
        eventually(lambda service=service: service.status("/metrics") == 200)
        assert promtool("check", "metrics", given=fetch(service.port, "/metrics")[1]) == (0, "")
    targets = {
        agent.port: {"node": "gpu-1", "container": "agent"},
        creator.port: {"node": "gpu-1", "container": "creator"},
        cut_off.port: {"node": "cut-off", "container": "agent"},
        dead_port: {"node": "dead", "container": "agent"},
    }
    queries = {panel["title"]: [target["expr"] for target in panel["targets"]] for panel in PANELS}

    with prometheus(tmp_path, targets) as ask:

        def shown(title, label):
            return {series["metric"].get(label): float(series["value"][1]) for series in ask(queries[title][0])}

        def pending(alert):
            return [series["metric"] for series in ask(f'ALERTS{{alertname="{alert}"}}')]

        eventually(lambda: all(ask(query) for panel in queries.values() for query in panel), 60)
        assert shown("Devices by family", "family") == {"nvidia-h100": 2, "nvidia-t4": 1, "cambricon-mlu370": 1}
        assert shown("Usable devices by family", "family") == {"nvidia-h100": 1, "nvidia-t4": 1, "cambricon-mlu370": 0}
        assert shown("Devices by tier", "tier") == {"xlarge": 2, "small": 1, "medium": 1}
        assert shown("Nodes that are not ready", "state") == {"degraded": 1}
        assert shown("Failing probes", "vendor") == {"cambricon": 0}
        assert shown("Faults", "pci") == {"0000:81:00.0": 1}
        eventually(lambda: set(shown("Agents that are down or cut off", "node")) == {"dead", "cut-off"})

        (failed,) = eventually(lambda: pending("AccelscoutDeviceFailed"))
        assert (failed["node"], failed["pci"], failed["fault"]) == ("gpu-1", "0000:81:00.0", "reset-required")
        eventually(lambda: [alert["node"] for alert in pending("AccelscoutAgentDown")] == ["dead"])
        eventually(lambda: [alert["node"] for alert in pending("AccelscoutAgentCutOff")] == ["cut-off"])
