"""The admission policy, against a pod-bound token."""

import json

import pytest

from tests.support.chart import MANIFEST, by_name, pod_of, pod_token, render
from tests.support.machine import H100, expect
from tests.support.processes import eventually

LABELS = {"team": "blue", "nvidia.com/gpu.count": "1", "accelscout.io/pool": "a"}


@pytest.fixture(scope="module")
def pod(cluster):
    cluster.add_node("own", LABELS, {"note": "x"})
    cluster.add_node("other")
    cluster.kubectl("apply", "-f", MANIFEST)
    token = pod_token(cluster, "own", pod_of(by_name(MANIFEST.read_text())["DaemonSet/accelscout"]))
    config = cluster.kubeconfig("pod", {"token": token})
    eventually(
        lambda: (
            "only the Node that it runs on" in refusal(cluster, config, {"metadata": {"labels": {"a": "b"}}}, "other")
        )
    )
    return config


def refusal(cluster, config, patch, node="own"):
    return cluster.kubectl(
        "patch", "node", node, "--type=merge", "--dry-run=server", "-p", json.dumps(patch), config=config, check=False
    ).stderr


@pytest.mark.parametrize(
    ("patch", "why"),
    [
        ({"metadata": {"labels": {"team": "red"}}}, "may set only"),
        ({"metadata": {"labels": {"accelscout.io/pool": "b"}}}, "may set only"),
        ({"metadata": {"labels": {"accelscoutxio/tier": "small"}}}, "may set only"),
        ({"metadata": {"labels": {"nvidia.com/gpu.count": "8"}}}, "may set only"),
        ({"metadata": {"labels": {"team": None}}}, "may remove only"),
        ({"metadata": {"annotations": {"note": None}}}, "only its own annotations"),
        ({"metadata": {"annotations": {"more": ""}}}, "only its own annotations"),
        ({"metadata": {"finalizers": ["example.com/hold"]}}, "only labels and annotations"),
        (
            {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "1"}]}},
            "only labels and",
        ),
        ({"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}, "only labels and annotations"),
    ],
)
def test_what_a_pod_may_not_do_to_its_own_node(cluster, pod, patch, why):
    assert why in refusal(cluster, pod, patch)


def test_a_pod_may_remove_any_profiles_key(cluster, pod):
    assert refusal(cluster, pod, {"metadata": {"labels": {"nvidia.com/gpu.count": None}}}) == ""


def test_a_token_of_no_pod_may_change_nothing(cluster, pod):
    token = cluster.kubectl("-n", "accelscout", "create", "token", "accelscout").stdout.strip()
    patch = {"metadata": {"labels": {"accelscout.io/tier": "small"}}}
    assert "only the Node that it runs on" in refusal(cluster, cluster.kubeconfig("unbound", {"token": token}), patch)


def test_refused_compat_keys_hold_nothing_up_and_the_chart_can_allow_them(machine, cluster, pod, start):
    machine.nvidia([H100])
    machine.become("synthetic-ascend-310p-duo-vnpus")
    flags = "run", "--node-name=own", "--kubeconfig", pod, "--compat=gfd,gpustack"
    running = start(*flags).ready()
    eventually(lambda: "the compat labels were refused" in running.log)
    expect(cluster.labels("own"), machine.labels() | {"nvidia.com/gpu.product": None})
    running.stop()
    cluster.kubectl(
        "apply", "-f", "-", given=render(compat=["gfd", "gpustack"])["ValidatingAdmissionPolicy/accelscout"]
    )
    eventually(lambda: machine.run(*flags, "--once"))
    expect(
        cluster.labels("own"),
        {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "feature.gpustack.ai/acceleratable": "true"},
    )
    cluster.kubectl("apply", "-f", MANIFEST)
