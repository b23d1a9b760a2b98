"""Installed away from the checkout, both commands do their main job."""

import shutil
import subprocess
import sys

import pytest

from agent import __version__
from tests.support.machine import H100, PROJECT, expect
from tests.support.processes import find_program

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def wheel(source):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", source / "dist", source], check=True)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    git = [find_program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], check=True)
    return f"git+file://{source}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy(machine, cluster, node, tmp_path, package):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(PROJECT, source, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__", "build", "dist"))
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package(source)], check=True)
    shutil.rmtree(source)
    assert {path.name for path in site.iterdir() if "-" not in path.name} == {
        "agent",
        "bin",
        "creator",
        "presets",
        "probes",
    }

    def run(name, *words):
        return machine.run(*words, program=site / "bin" / name, PYTHONPATH=str(site)).stdout

    cluster.install_crd()
    machine.nvidia([H100])
    run("accelscout", "run", "--once", "--compat=moai", "--node-name", node, "--kubeconfig", cluster.agent)
    run("accelscout-creator", "--once", "--kubeconfig", cluster.admin)
    expect(cluster.labels(node), {"tier": "xlarge", "moai.moreh.io/accelerator.vendor": "nvidia"})
    cluster.kubectl("delete", "instancetypes.accelscout.io/nvidia-h100-linux-amd64")
    assert "vir04" in run("accelscout", "vnpu", "templates", "310P3")
    for name in ("accelscout", "accelscout-creator"):
        assert run(name, "--version") == f"{name} {__version__}\n"
