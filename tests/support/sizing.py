"""Pods, Jobs and InstanceTypes for the sizing policies, in tests and benchmarks."""

from tests.support import chart
from tests.support.processes import eventually

TYPES = "/apis/accelscout.io/v1alpha1/instancetypes"
PATHS = {"Pod": "/api/v1/namespaces/default/pods", "Job": "/apis/batch/v1/namespaces/default/jobs"}
OPT_IN = "accelscout.io/instance-type"
SIZED = "accelscout.io/sized"
UNITS = "accelscout.io/units"
PERCENT = "accelscout.io/memory-percent"


def install(cluster, **values):
    """With real Helm, which asks the server which version of the policies it serves."""
    words = "upgrade", "--install", "accelscout", chart.CHART, "--create-namespace"
    done = chart.helm(*words, values={"sizing": {"enabled": True, **values}}, kubeconfig=cluster.admin)
    assert not done.returncode, done.stderr


def allow_pods(cluster):
    """No controller runs here to make the account that every pod needs."""
    cluster.call("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})


def add_type(cluster, name, cpu, ram, **spec):
    head = {"apiVersion": "accelscout.io/v1alpha1", "kind": "InstanceType", "metadata": {"name": name}}
    cluster.call("POST", TYPES, head | {"spec": {"unitResources": {"cpu": cpu, "ram": ram}, **spec}})


def wait_for_type(cluster, name):
    """The API server takes up to a minute to notice a new CRD."""
    manifests = pod(name), job(pod(name))
    eventually(lambda: all(SIZED in try_out(cluster, each).data.decode() for each in manifests), 120)


def container(name="main", limits=(), requests=()):
    given = {side: dict(amounts) for side, amounts in (("limits", limits), ("requests", requests)) if amounts}
    return {"name": name, "image": "none"} | ({"resources": given} if given else {})


def pod(type_name, *containers, annotations=(), **spec):
    """With no type's name, it has not opted in."""
    metadata = {"name": "work", "labels": {} if type_name is None else {OPT_IN: type_name}}
    spec = {"restartPolicy": "Never", "containers": list(containers or [container()]), **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"annotations": dict(annotations)}, "spec": spec}


def job(of_pod):
    metadata = dict(of_pod["metadata"])
    head = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": metadata.pop("name")}}
    return head | {"spec": {"template": {"metadata": metadata, "spec": of_pod["spec"]}}}


def try_out(cluster, manifest):
    """The reply to a dry run."""
    return cluster.request("POST", f"{PATHS[manifest['kind']]}?dryRun=All", manifest)
