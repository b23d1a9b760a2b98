"""The health and metrics port."""

import contextlib
import select
import socket
import threading

import pytest

from agent import service
from agent.service import MAX_CONNECTIONS, Endpoints, Liveness, build_info, serve
from tests.support.processes import eventually, fetch, unused_port


@pytest.fixture
def answers():
    return {"healthy": True, "ready": False}


@pytest.fixture
def port(answers):
    port = unused_port()
    serve("127.0.0.1", port, Endpoints(lambda: answers["healthy"], lambda: answers["ready"], lambda: [build_info()]))
    return port


def test_each_route_gives_its_own_answer(port, answers):
    assert [fetch(port, path)[0] for path in ("/healthz", "/readyz?verbose", "/")] == [200, 503, 404]
    answers.update(healthy=False, ready=True)
    assert [fetch(port, path)[0] for path in ("/healthz", "/readyz?verbose")] == [503, 200]
    assert "\naccelscout_build_info{" in fetch(port, "/metrics")[1]


@pytest.mark.parametrize("sent", [b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: a"], ids=repr)
def test_idle_connections_are_bounded_and_keep_nobody_out(port, sent, monkeypatch, capfd):
    monkeypatch.setattr(service._Handler, "timeout", None)  # so that only the bound can end one
    threads_before = threading.active_count()
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(5 * MAX_CONNECTIONS)]
        for connection in idle:
            with contextlib.suppress(OSError):
                connection.sendall(sent)
        assert fetch(port, "/healthz")[0] == 200
        eventually(lambda: threading.active_count() - threads_before <= MAX_CONNECTIONS, 5)
        ended, _, _ = select.select(idle, [], [], 0)
        assert len(idle) - len(ended) <= MAX_CONNECTIONS
    assert capfd.readouterr().err == ""


def test_a_burst_of_scrapes_is_answered_whole(port):
    with contextlib.ExitStack() as stack:
        replies = []
        for _ in range(3 * MAX_CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            replies.append(stack.enter_context(connection.makefile("rb")))
        assert all(b"accelscout_build_info" in reply.read() for reply in replies)


def test_liveness_fails_with_a_stuck_loop_or_a_dead_thread(monkeypatch):
    liveness = Liveness()
    assert liveness.holds()
    with monkeypatch.context() as patch:
        patch.setattr(service, "STUCK_SECONDS", 0)
        assert not liveness.holds()
    liveness.threads = [threading.Thread()]
    assert not liveness.holds()
