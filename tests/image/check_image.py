"""Builds the image with buildah, and runs it as the DaemonSet would. `make image-test` runs this, as root.

It needs no daemon or registry: the base is made by mmdebstrap, and the container is a chroot.
"""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.chart import MANIFEST, by_name, pod_of, pod_token, render
from tests.support.machine import H100, PROJECT, compile_c, expect, replace_file
from tests.support.processes import eventually, fetch, find_program, unused_port

ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"  # /var/run is a link, which buildah would not follow
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    home = tmp_path_factory.mktemp("image")
    command = [find_program("buildah"), "--storage-driver=vfs", f"--root={home}/store", f"--runroot={home}/run"]

    def run(*words):
        return subprocess.run(
            [*command, *map(str, words)], stdout=subprocess.PIPE, text=True, check=True
        ).stdout.strip()

    packages = "--include=python3,python3-venv,ca-certificates"
    subprocess.run(
        [find_program("mmdebstrap"), "--variant=essential", packages, "bookworm", home / "base.tar"], check=True
    )
    run("add", base := run("from", "scratch"), home / "base.tar", "/")
    run("commit", "--rm", base, "localhost/base")
    trust = f"--volume={CERTIFICATES}:{CERTIFICATES}:ro"  # for a package mirror with an authority of its own
    run(
        "bud",
        "--isolation=chroot",
        trust,
        "--build-arg=BASE_IMAGE=localhost/base",
        "--tag=localhost/accelscout",
        PROJECT,
    )
    yield [*command, "run", "--isolation=chroot"], run("from", "localhost/accelscout")
    shutil.rmtree(home)


def made_up_host(machine):
    machine.nvidia([H100] * 8, seen_as="/host")
    machine.become("synthetic-ascend-910b3")
    source = machine.root / "npu-smi.c"
    copy = 'FILE *f = fopen("/output/npu-smi-0", "r"); int c; while ((c = fgetc(f)) != EOF) putchar(c);'
    source.write_text(f"#include <stdio.h>\nint main(int words) {{ if (words != 2) return 1; {copy} return 0; }}")
    compile_c("-static", "-w", "-o", machine.tools / "npu-smi", source)
    (machine.root / "dev").mkdir()
    for name, minor in (("null", 3), ("urandom", 9)):
        os.mknod(machine.root / "dev" / name, stat.S_IFCHR | 0o666, os.makedev(1, minor))


def pod_flags(machine, cluster, node, pod, account):
    """What a kubelet makes of the pod's spec, with the made-up root as the host."""
    (container,) = pod["containers"]
    paths = {volume["name"]: machine.root / volume["hostPath"]["path"].lstrip("/") for volume in pod.get("volumes", ())}
    mounts = [
        f"{paths[it['name']]}:{it['mountPath']}:{'ro' if it.get('readOnly') else 'rw'}"
        for it in container.get("volumeMounts", ())
    ]
    env = {it["name"]: it.get("value", node) for it in container["env"]}
    env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.port}
    return [
        f"--user={container['securityContext']['runAsUser']}",
        *(f"--volume={mount}" for mount in (*mounts, f"{account}:{ACCOUNT}:ro")),
        *(f"--env={name}={value}" for name, value in env.items()),
    ]


@pytest.fixture
def account(cluster, node, tmp_path):
    cluster.kubectl("apply", "-f", MANIFEST)
    token = pod_token(cluster, node, pod_of(by_name(MANIFEST.read_text())["DaemonSet/accelscout"]))
    replace_file(tmp_path / "account/token", token)
    replace_file(tmp_path / "account/ca.crt", cluster.certificate.read_text())
    return tmp_path / "account"


def test_the_daemonsets_pod(buildah, machine, cluster, node, account):
    made_up_host(machine)
    (run, container), pod, port = buildah, pod_of(by_name(MANIFEST.read_text())["DaemonSet/accelscout"]), unused_port()
    flags = [*pod_flags(machine, cluster, node, pod, account), f"--env=ACCELSCOUT_LISTEN=127.0.0.1:{port}"]
    with subprocess.Popen([*run, *flags, container, "accelscout", *pod["containers"][0]["args"]]) as started:
        try:
            eventually(lambda: fetch(port, "/readyz")[0] == 200, 60)
            expect(
                cluster.labels(node),
                {"state": "ready", "family.nvidia-h100.count": "8", "family.ascend-910b3.count": "4"},
            )
            # The kubelet replaces the token, and the old one stops working.
            cluster.kubectl("-n", "accelscout", "delete", "pod", node, "--force")
            old = cluster.kubeconfig("old", {"token": (account / "token").read_text()})
            replace_file(account / "token", pod_token(cluster, node, pod))
            eventually(lambda: cluster.kubectl("get", "node", node, config=old, check=False).returncode)
            cluster.edit(node, labels={"accelscout.io/count": None})
            eventually(lambda: cluster.labels(node).get("count") == "12")
        finally:
            for pid in descendants(started.pid)[-1:]:
                os.kill(pid, 15)
    assert started.returncode == 0


def test_the_unprivileged_pod(buildah, machine, cluster, node, account):
    machine.plug_amd("0000:20:00.0", "74a1")
    (run, container), pod = buildah, pod_of(render(privileged=False)["DaemonSet/accelscout"])
    flags = [*pod_flags(machine, cluster, node, pod, account), f"--volume={machine.sysfs}:/made-up-sys:ro"]
    subprocess.run([*run, *flags, container, "accelscout", "run", "--once", "--sysfs=/made-up-sys"], check=True)
    expect(cluster.labels(node), {"state": "ready", "family": "amd-mi300x"})


def descendants(pid):
    """The line of processes from `pid` down to the agent."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(path.read_text().rpartition(")")[2].split()[1])] = int(path.parent.name)
        except OSError:
            continue
    line = []
    while pid in parents and (not line or b"/opt/accelscout" not in Path(f"/proc/{pid}/cmdline").read_bytes()[:15]):
        line.append(pid := parents[pid])
    return line
