import os

import pytest

from tests.support.gateway import Gateway


@pytest.fixture(autouse=True)
def nothing_of_the_developers(monkeypatch, tmp_path):
    """These tests run the client in their own process, where it must find no real cluster or proxy."""
    for name in list(os.environ):
        if name.startswith("KUBERNETES_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def gateway(cluster):
    with Gateway(cluster) as started:
        yield started
