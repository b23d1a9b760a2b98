"""What the agent and the creator share as long-running programs: threads, health and metrics."""

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric

from agent import __version__
from agent.errors import Failure

STUCK_SECONDS = 120.0
Sample = tuple[dict[str, str], float]


class Endpoints(NamedTuple):
    healthy: Callable[[], bool]
    ready: Callable[[], bool]
    collect: Callable[[], Iterable[Metric]]


class Liveness:
    """Holds while a program's loop keeps beating and all of its threads live."""

    def __init__(self) -> None:
        self.threads: list[threading.Thread] = []
        self.beat()

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    def holds(self) -> bool:
        return time.monotonic() - self._last_beat < STUCK_SECONDS and all(each.is_alive() for each in self.threads)


def metric(name: str, about: str, samples: Iterable[Sample]) -> Metric:
    """A gauge, or a counter if the name ends in `_total`."""
    family = Metric(
        f"accelscout_{name.removesuffix('_total')}", about, "counter" if name.endswith("_total") else "gauge"
    )
    for labels, value in samples:
        family.add_sample(f"accelscout_{name}", labels, float(value))
    return family


def build_info() -> Metric:
    return metric("build_info", "The version that is running.", [({"version": __version__}, 1)])


def start_threads(tasks: Iterable[Callable[[threading.Event], None]], stop: threading.Event) -> list[threading.Thread]:
    """Daemon threads, so that an exit never waits for a socket."""
    threads = [threading.Thread(target=task, args=(stop,), daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    return threads


def serve(host: str, port: int, endpoints: Endpoints) -> None:
    """Answers /healthz, /readyz and /metrics in the background. An empty host is every address, IPv6 too."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise Failure(f"cannot listen on {host}:{port}: {str(error.strerror).partition(' (')[0]}") from error
    # The server is never shut down, so it need not wake to ask.
    threading.Thread(target=_Server(listener, endpoints).serve_forever, args=(86400,), daemon=True).start()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, endpoints: Endpoints) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.endpoints, self.registry = listener, endpoints, CollectorRegistry()
        self.registry.register(endpoints)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            return  # a scraper that gave up

    def do_GET(self) -> None:
        path, endpoints = self.path.partition("?")[0], self.server.endpoints
        if path == "/metrics":
            status, body = 200, generate_latest(self.server.registry)
        elif check := {"/healthz": endpoints.healthy, "/readyz": endpoints.ready}.get(path):
            status, body = (200, b"ok\n") if check() else (503, b"not ok\n")
        else:
            status, body = 404, b"try /metrics, /healthz or /readyz\n"
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object, **__: object) -> None:
        """Requests are not changes, and only changes are logged."""
