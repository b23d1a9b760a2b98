"""`helm install` to `helm uninstall`, with the real controller manager and scheduler. No kubelet runs the pods."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chart import CHART, helm, pod_of
from tests.support.machine import H100, PROJECT, T4
from tests.support.processes import eventually

ROOM = {"capacity": {"cpu": "8", "memory": "32Gi", "pods": "50"}, "conditions": [{"type": "Ready", "status": "True"}]}


@pytest.fixture(scope="module")
def plane(cluster):
    flags = f"--kubeconfig={cluster.admin}", "--leader-elect=false", "--secure-port=0"
    cluster.spawn("kube-controller-manager", *flags, "--controllers=daemonset,serviceaccount")
    cluster.spawn("kube-scheduler", *flags)
    return cluster


def add_node(plane, name, taints=()):
    plane.add_node(name, status=ROOM)
    plane.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": list(taints)}})


def placed(plane, namespace):
    return {
        it["metadata"]["name"]: it["spec"].get("nodeName")
        for it in plane.call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]
    }


def test_pods_are_bound_by_family_and_by_memory(machine, plane):
    for name, gpus in (("cpu", []), ("t4", [T4]), ("h100", [H100])):
        add_node(plane, name)
        machine.nvidia(gpus)
        machine.run("run", "--once", "--node-name", name, "--kubeconfig", plane.agent)
    eventually(lambda: not plane.kubectl("get", "serviceaccount", "default", check=False).returncode)
    plane.kubectl("create", "-f", PROJECT / "examples/pods.yaml")
    eventually(lambda: placed(plane, "default") == {"by-family": "t4", "by-memory": "h100"})


def test_install_and_uninstall(machine, plane):
    add_node(plane, "tainted", [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}, {"key": "x", "effect": "NoExecute"}])
    plane.kubectl("apply", "-f", PROJECT / "manifests/namespace.yaml")
    done = helm("install", "accelscout", CHART, values={"creator": {"enabled": True}}, kubeconfig=plane.admin)
    assert not done.returncode, done.stderr
    eventually(lambda: "tainted" in placed(plane, "accelscout").values())
    machine.run("run", "--once", "--node-name=tainted", "--kubeconfig", plane.agent)

    def account(name):
        return plane.kubeconfig(
            name, {"token": plane.kubectl("-n", "accelscout", "create", "token", name).stdout.strip()}
        )

    creator, generic = account("accelscout-creator"), "instancetypes.accelscout.io/generic-linux-amd64"
    machine.run("--once", "--kubeconfig", creator, program="accelscout-creator")
    for verb in ("delete", "update", "patch"):
        assert plane.kubectl("auth", "can-i", verb, generic, config=creator, check=False).stdout == "no\n"

    with ThreadPoolExecutor() as pool:
        leaving = pool.submit(helm, "uninstall", "accelscout", "--timeout=60s", kubeconfig=plane.admin)
        jobs = "/apis/batch/v1/namespaces/accelscout/jobs"
        (job,) = eventually(lambda: plane.call("GET", jobs)["items"])
        assert plane.kubectl("get", "clusterrolebinding", "accelscout", check=False).returncode
        machine.run(*pod_of(job)["containers"][0]["args"], "--kubeconfig", account(pod_of(job)["serviceAccountName"]))
        moment, met = (
            job["metadata"]["creationTimestamp"],
            [{"type": it, "status": "True"} for it in ("SuccessCriteriaMet", "Complete")],
        )
        status = {"startTime": moment, "completionTime": moment, "succeeded": 1, "conditions": met}
        plane.call("PATCH", f"{jobs}/{job['metadata']['name']}/status", {"status": status})
        assert not leaving.result().returncode, leaving.result().stderr
    assert list(plane.labels("tainted")) == ["kubernetes.io/arch", "kubernetes.io/os"]
    plane.kubectl("get", generic)
