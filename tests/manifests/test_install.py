"""`helm install` to `helm uninstall`, with the real controller manager and scheduler. No kubelet runs the pods."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chart import CHART, account_token, apply, helm, pod_of, with_first_values
from tests.support.cluster import NODES
from tests.support.machine import PROJECT
from tests.support.processes import eventually
from tests.support.scheduling import add_worker, placed, pods_path, start_scheduler

JOB = "/apis/batch/v1/namespaces/accelscout/jobs/accelscout-cleanup"
AGENTS = "app.kubernetes.io/component=agent"
CLEANERS = "app.kubernetes.io/component=cleanup"
CANARY = {"pool": "canary"}


def taint(key, effect="NoSchedule"):
    return {"key": key, "effect": effect}


@pytest.fixture(scope="module")
def plane(cluster):
    """The cleanup Job can run on one Node alone, which is fenced."""
    start_scheduler(cluster, ["daemonset", "job", "serviceaccount"])
    add_worker(cluster, "fenced", CANARY, [taint("nvidia.com/gpu"), taint("accelscout.io/degraded")])
    add_worker(cluster, "dead", CANARY, [taint("node.kubernetes.io/unreachable")])
    add_worker(cluster, "other-pool", taints=[taint("example.com/reserved", "NoExecute")])
    add_worker(cluster, "fargate", CANARY | {"eks.amazonaws.com/compute-type": "fargate"}, [taint("example.com/none")])
    add_worker(cluster, "virtual", CANARY | {"type": "virtual-kubelet"}, [taint("example.com/none")])
    cluster.kubectl("apply", "-f", PROJECT / "manifests/namespace.yaml")
    return cluster


def release(plane, *words, values=None):
    done = helm(*words, values=values, kubeconfig=plane.admin)
    assert not done.returncode, done.stderr


def account(plane, name):
    return plane.kubeconfig(name, {"token": account_token(plane, name)})


def run_agent(machine, plane, name):
    machine.run("run", "--once", "--node-name", name, "--condition=AcceleratorsHealthy", "--kubeconfig", plane.admin)


def run_cleanup_job(machine, plane):
    """Does for the Job's pod what a kubelet would, and returns the pod's Node."""
    ((name, node),) = eventually(lambda: placed(plane, "accelscout", CLEANERS)).items()
    pod = pod_of(plane.call("GET", JOB))
    (container,) = pod["containers"]
    machine.run(*container["args"], "--kubeconfig", account(plane, pod["serviceAccountName"]))
    plane.call("PATCH", f"{pods_path('accelscout')}/{name}/status", {"status": {"phase": "Succeeded"}})
    return node


def traces(plane, name):
    """What accelscout has left on a Node."""
    node = plane.call("GET", f"{NODES}/{name}")
    keys = [*node["metadata"]["labels"], *node["metadata"].get("annotations", {})]
    keys += [each["key"] for each in node["spec"].get("taints", [])]
    conditions = [each["type"] for each in node["status"]["conditions"] if each["type"] != "Ready"]
    return {key for key in keys if key.startswith("accelscout.io/")} | set(conditions)


def test_a_canary_from_the_first_releases_values_to_its_uninstall(machine, plane, tmp_path):
    first_values = {"creator": {"enabled": True}, "nodeSelector": CANARY}
    release(plane, "install", "accelscout", with_first_values(tmp_path), values=first_values)
    eventually(lambda: set(placed(plane, "accelscout", AGENTS).values()) == {"fenced", "dead"})
    added = {"condition": {"enabled": True}, "creator": {"fence": {"enabled": True}}}
    release(plane, "upgrade", "accelscout", CHART, "--reuse-values", values=added)
    for name in ("fenced", "dead", "other-pool"):
        run_agent(machine, plane, name)

    creator = account(plane, "accelscout-creator")
    generic = "instancetypes.accelscout.io/generic-linux-amd64"
    machine.run("--once", "--kubeconfig", creator, program="accelscout-creator")
    for verb in ("delete", "update", "patch"):
        assert plane.kubectl("auth", "can-i", verb, generic, config=creator, check=False).stdout == "no\n"

    others = traces(plane, "other-pool")
    assert {"accelscout.io/state", "AcceleratorsHealthy"} <= others
    with ThreadPoolExecutor() as pool:
        leaving = pool.submit(release, plane, "uninstall", "accelscout", "--timeout=60s")
        eventually(lambda: plane.call("GET", JOB))
        assert plane.kubectl("get", "clusterrolebinding", "accelscout", check=False).returncode
        assert run_cleanup_job(machine, plane) == "fenced"
        leaving.result()
    assert [traces(plane, name) for name in ("fenced", "dead", "other-pool")] == [set(), set(), others]
    assert "accelscout" not in plane.kubectl("get", "clusterrolebindings,validatingadmissionpolicies").stdout
    plane.kubectl("get", generic)


def test_a_job_that_is_applied_with_the_agents_removes_nothing(machine, plane):
    plane.call("DELETE", f"{pods_path('accelscout')}?gracePeriodSeconds=0")
    run_agent(machine, plane, "fenced")
    before = traces(plane, "fenced")
    apply(plane)
    run_cleanup_job(machine, plane)
    assert traces(plane, "fenced") == before
