"""The real image and the unmodified chart, under containerd and a kubelet. `make kubelet-test` runs this, as root."""

import shutil

import pytest

from agent import __version__
from agent.kube.client import NODES, Client
from tests.kubelet import images
from tests.kubelet.control_plane import NODE, ControlPlane
from tests.kubelet.guest import PATIENCE, Guest
from tests.kubelet.hardware import LIBRARIES, SOUND_GPUS, SYSFS, SYSFS_FLAG, Hardware
from tests.kubelet.release import Release
from tests.support.chart import CHART, helm
from tests.support.machine import FAULTS, H100, PROJECT, SOUND, Machine, expect
from tests.support.processes import eventually

ALL_READY = {"state": "ready", "family.nvidia-h100.count": "2", "family.ascend-910b3.count": "4"}
SCRATCH_FOLDERS = "/tmp /var/tmp /var/log"
# What a tool runs, and what the log must say. The agent sees the first one grow. The second fills a file in memory
# (call 319 is memfd_create), which shows in no process's size, so that it is the kernel that ends it.
MEMORY_HOGS = {
    "tail /dev/zero": "tail, which the ascend probe ran, was killed",
    """perl -e '$file = syscall(319, $name = "hog", 0); exec "cat /dev/zero >&$file"'""": "when memory runs out",
}


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    images.check_out_first_release(folder)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as started:
        started.kubectl("apply", "-f", PROJECT / "manifests/namespace.yaml")
        yield started


@pytest.fixture(scope="module")
def guest(tmp_path_factory, cluster, first_release):
    store = tmp_path_factory.mktemp("images")
    with Guest(tmp_path_factory.mktemp("guest"), images.build_archives(store, first_release)) as started:
        started.join(cluster)
        yield started
    shutil.rmtree(store)


@pytest.fixture(scope="module")
def hardware(tmp_path_factory, guest):
    return Hardware(Machine(tmp_path_factory.mktemp("machine")), guest)


@pytest.fixture
def release(cluster, guest, hardware):
    """Not installed yet, on sound hardware whose NVIDIA driver is not mounted yet."""
    hardware.set_gpus(SOUND_GPUS)
    hardware.set_npu_smi()
    release = Release(cluster)
    yield release
    print(pod_logs(guest))  # pytest shows it if the test failed
    release.uninstall()
    hardware.unmount_driver()


@pytest.fixture
def running(release, hardware):
    hardware.mount_driver()
    release.install()
    release.await_labels(ALL_READY)
    return release


def pod_logs(guest):
    return guest.run("find /var/log/pods -name '*.log' -exec tail -v -n 100 {} +")


def container_id(release):
    return release.container()["containerID"].removeprefix("containerd://")


def ours(mapping):
    return {key: value for key, value in mapping.items() if key.startswith("accelscout.io/")}


def test_a_driver_root_that_comes_and_goes(release, hardware, guest):
    release.install()
    release.await_labels({"vendor.ascend.state": "ready", "vendor.nvidia.state": "unverified"})
    hardware.mount_driver()
    release.await_labels(ALL_READY)
    hardware.unmount_driver()
    release.await_labels({"vendor.nvidia.state": "stale", "family.nvidia-h100.count": "2"})

    # A driver in a place that only the host's loader cache knows.
    guest.run(f"ldconfig {LIBRARIES}")
    try:
        release.await_labels(ALL_READY)
    finally:
        guest.run("ldconfig")
    assert release.container()["restartCount"] == 0


def test_a_tool_writes_scratch_files_that_the_host_never_sees(release, hardware, guest):
    hardware.set_npu_smi(f"for folder in {SCRATCH_FOLDERS}; do touch $folder/left-by-a-tool; done")
    release.install()
    release.await_labels({"vendor.ascend.state": "ready"})
    assert guest.run(f"find {SCRATCH_FOLDERS} -name left-by-a-tool") == ""


def test_a_tool_that_takes_all_memory_costs_its_own_reading_alone(running, hardware, guest):
    for hog, cause in MEMORY_HOGS.items():
        hardware.set_npu_smi(hog)
        running.await_labels({"vendor.ascend.state": "stale", "vendor.nvidia.state": "ready", "count": "6"})
        assert cause in pod_logs(guest)
        hardware.set_npu_smi()
        running.await_labels(ALL_READY)
        assert running.container()["restartCount"] == 0


def test_commands_in_the_pod(running, machine, guest, tmp_path):
    capture = guest.run_in_container(container_id(running), "accelscout", "capture", "-", SYSFS_FLAG)
    (tmp_path / "capture.json").write_text(capture)
    expect(machine.labels("--replay", tmp_path / "capture.json"), ALL_READY)
    assert "nvidia-h100" in guest.run_in_container(container_id(running), "accelscout", "discover", SYSFS_FLAG)

    # The kubelet gives a pod that asks for less than 28m the least share of a busy node, which is 1.
    group = running.pod()["metadata"]["uid"].replace("-", "_")
    assert int(guest.run(f"cat /sys/fs/cgroup/kubepods.slice/*/*{group}.slice/cpu.weight")) > 1


def test_a_line_in_the_kernel_log_leads_to_the_condition_and_the_fence(release, hardware, guest, cluster):
    def condition():
        conditions = cluster.call("GET", f"{NODES}/{NODE}")["status"]["conditions"]
        return {each["type"]: each["status"] for each in conditions}.get("AcceleratorsHealthy")

    hardware.mount_driver()
    creator = {"enabled": True, "fence": {"enabled": True}}
    release.install(interval=3600, condition={"enabled": True}, creator=creator)
    eventually(lambda: condition() == "True", PATIENCE)
    hardware.set_gpus([H100 | SOUND, H100 | SOUND | FAULTS["reset-required"]])
    guest.run("echo 'NVRM: Xid (PCI:0000:81:00): 154, GPU recovery action changed' > /dev/kmsg")
    release.await_labels({"state": "degraded", "family.nvidia-h100.usable": "1", "fenced": "true"})
    eventually(lambda: condition() == "False", PATIENCE)
    cluster.kubectl("get", "instancetypes.accelscout.io/nvidia-h100-linux-amd64")

    release.uninstall()  # its Job has to run on the fenced Node
    assert ours(cluster.metadata(NODE)["labels"]) == {}
    assert condition() is None
    assert not cluster.call("GET", f"{NODES}/{NODE}")["spec"].get("taints")


def test_an_upgrade_from_the_first_release_changes_no_label(release, hardware, cluster, first_release):
    hardware.mount_driver()
    release.install(first_release / "manifests/chart", compat=["gfd"])
    release.await_labels(ALL_READY | {"usable": None, "nvidia.com/gpu.count": "2"})
    before = cluster.metadata(NODE)
    release.helm("upgrade", "accelscout", CHART, "--reset-then-reuse-values")
    release.await_rollout()
    release.await_labels({"usable": "6"})
    assert release.container()["image"].endswith(f":{__version__}")

    cluster.edit(NODE, annotations={"upgraded": "yes"})
    query = {"fieldSelector": f"metadata.name={NODE}"}
    for _, version in Client(str(cluster.admin)).watch(NODES, query, before["resourceVersion"], lambda: None):
        expect(version["labels"], before["labels"])
        if "upgraded" in version["annotations"]:
            break
    assert "accelscout.io/usable" in version["labels"]


def test_an_upgrade_to_an_unprivileged_pod_keeps_the_last_reading(running):
    running.install(
        privileged=False,
        extraVolumes=[{"name": "made-up", "hostPath": {"path": SYSFS}}],
        extraVolumeMounts=[{"name": "made-up", "mountPath": f"/host{SYSFS}", "readOnly": True}],
    )
    running.await_labels(ALL_READY | {"state": "stale"})


def test_a_rendered_chart_runs_its_job_at_install_and_loses_no_label(release, cluster, machine):
    cluster.add_node("labelled-already")
    machine.run("run", "--once", "--node-name=labelled-already", "--kubeconfig", cluster.admin)
    before = cluster.labels("labelled-already")
    rendered = helm("template", "accelscout", CHART, values=release.values).stdout
    cluster.kubectl("apply", "-f", "-", given=rendered)
    try:
        job = "--namespace=accelscout", "job/accelscout-cleanup"
        cluster.kubectl("wait", "--for=condition=Complete", *job, f"--timeout={PATIENCE}s")
        release.await_labels({"vendor.ascend.state": "ready"})
        assert cluster.labels("labelled-already") == before
    finally:
        cluster.kubectl("delete", "-f", "-", given=rendered)
        cluster.kubectl("delete", "node", "labelled-already")


def test_uninstall_keeps_to_its_release_and_is_not_held_up_by_dead_nodes(running, cluster, machine):
    for name in ("canary", "other"):
        cluster.add_dead_node(name, {"pool": name})
        machine.run("run", "--once", "--node-name", name, "--kubeconfig", cluster.admin)
    try:
        canary = {"fullnameOverride": "canary", "nodeSelector": {"pool": "canary"}}
        running.helm("install", "canary", CHART, values=canary)
        running.helm("uninstall", "canary")
        assert ours(cluster.metadata("canary")["labels"]) == {}
        expect(cluster.labels("other"), {"state": "ready"})

        running.uninstall()
        for name in (NODE, "other"):
            metadata = cluster.metadata(name)
            assert ours(metadata["labels"] | metadata.get("annotations", {})) == {}
        assert "accelscout" not in cluster.kubectl("get", "clusterroles,validatingadmissionpolicies", "-o=name").stdout
    finally:
        cluster.kubectl("delete", "node", "canary", "other")
