import tomllib

import pytest
import yaml

from agent import __version__
from agent.compat import PROFILES
from agent.keys import OWNED
from tests.support.chart import CHART, MANIFEST, by_name, helm, pod_of, render
from tests.support.machine import H20, PROJECT, T4, expect


def variables(pod):
    return {it["name"]: it["value"] for it in pod["containers"][0]["env"] if "value" in it}


def test_the_plain_manifest_is_the_default_rendering():
    namespace = by_name((PROJECT / "manifests/namespace.yaml").read_text())
    assert by_name(MANIFEST.read_text()) == namespace | render("--no-hooks"), "run `make manifest`"


def test_the_chart_has_the_agents_version_and_key_patterns():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
    policy = (CHART / "templates/policy.yaml").read_text()
    for pattern in (OWNED, *(keys for keys, _ in PROFILES.values())):
        assert f'"{pattern}"' in policy


def test_the_image_pins_every_dependency():
    pinned = (PROJECT / "requirements.txt").read_text().lower().replace("_", "-")
    for wanted in tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]:
        assert f"\n{wanted.partition('>')[0]}==" in pinned


def test_the_agent_understands_every_setting_that_the_chart_gives_it(machine, tmp_path):
    presets = {"families": {"nvidia-h20": {"tier": "large"}}}
    objects = render(
        presets=presets, compat=["gfd", "moai"], exclude=["nvidia-t4"], labelPrefix="example.com", interval=7.5
    )
    (tmp_path / "presets.yaml").write_text(objects["ConfigMap/accelscout-presets"]["data"]["presets.yaml"])
    machine.nvidia([H20, T4])
    paths = "--host-root", machine.root, "--sysfs", machine.sysfs, "--presets", tmp_path / "presets.yaml"
    words = "run", "--once", "--dry-run", "--features-file", tmp_path / "features", *paths
    lines = machine.run(*words, **variables(pod_of(objects["DaemonSet/accelscout"]))).stdout.splitlines()
    assert {"example.com/tier=large", "example.com/count=1", "nvidia.com/gpu.product=NVIDIA-H20"} <= set(lines)


def test_an_unprivileged_pod_has_nothing_of_the_host():
    pod = pod_of(render(privileged=False)["DaemonSet/accelscout"])
    assert "volumes" not in pod
    assert "ACCELSCOUT_HOST_ROOT" not in variables(pod)
    expect(pod["containers"][0]["securityContext"], {"privileged": None, "runAsNonRoot": True})


def test_a_features_file_needs_no_rights():
    assert list(render(featuresFile={"enabled": True})) == ["ServiceAccount/accelscout", "DaemonSet/accelscout"]


def test_the_monitoring_objects_carry_the_files():
    objects = render(**{part: {"enabled": True} for part in ("podMonitor", "prometheusRule", "dashboard")})
    assert objects["PrometheusRule/accelscout"]["spec"] == yaml.safe_load(
        (CHART / "monitoring/alerts.yaml").read_text()
    )
    assert (
        objects["ConfigMap/accelscout-dashboard"]["data"]["accelscout.json"]
        == (CHART / "monitoring/dashboard.json").read_text()
    )
    labels = objects["DaemonSet/accelscout"]["spec"]["template"]["metadata"]["labels"]
    assert objects["PodMonitor/accelscout"]["spec"]["selector"]["matchLabels"].items() <= labels.items()


@pytest.mark.parametrize(
    "values",
    [
        {"privilged": False},
        {"compat": ["nfd"]},
        {"compat": ["moai", "moai-2026"]},
        {"presets": {"families": {"amd-x": "huge"}}},
    ],
)
def test_the_schema_refuses_wrong_values(values):
    assert "schema" in helm("template", CHART, values=values).stderr
