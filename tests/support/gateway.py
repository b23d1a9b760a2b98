"""A loopback proxy in front of the real API server, for the answers that it cannot be made to give on demand."""

import contextlib
import http.client
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gateway(ThreadingHTTPServer):
    """Queue a status in `faults["PATCH"]`, or a status or one of these in `faults["WATCH"]`. Each is used once.

    "expire" says that the version is too old, "silence" says nothing, and "torn" hangs up halfway through an event.
    """

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.cluster = cluster
        self.faults = {"PATCH": [], "WATCH": [], "GET": [], "POST": []}
        self.requests = []  # the kind of each so far, as `faults` spells it
        self.idle_seconds = None  # a watch with no event for this long is cut, as load balancers do
        self.tls = None  # an SSLContext, to serve HTTPS from now on
        self.closing = threading.Event()
        self.kubeconfig = cluster.kubeconfig(
            "gateway", {"token": "agent-token"}, f"http://127.0.0.1:{self.server_port}"
        )
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        return (self.tls.wrap_socket(connection, server_side=True) if self.tls else connection), address

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind = "WATCH" if "watch=true" in self.path else self.command
        self.server.requests.append(kind)
        queue = self.server.faults[kind]
        fault = queue.pop(0) if queue else None
        self.close_connection = True
        with contextlib.suppress(OSError, http.client.HTTPException):
            if fault == "silence":
                self.reply(200, iter(self.server.closing.wait, True))
            elif fault == "expire":
                self.reply(200, [json.dumps({"type": "ERROR", "object": {"code": 410}}).encode() + b"\n"])
            elif fault == "torn":
                self.reply(200, [b'{"type": "MODIF'], end=False)
            elif fault:
                self.reply(fault, [b'{"message": "made up by the gateway"}'])
            else:
                self.forward(body, self.server.idle_seconds if kind == "WATCH" else None)

    do_GET = do_PATCH = do_POST = relay

    def forward(self, body, idle_seconds):
        cluster = self.server.cluster
        tls = ssl.create_default_context(cafile=cluster.certificate)
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", cluster.port, context=tls)) as server:
            server.request(self.command, self.path, body, dict(self.headers))
            connection = server.sock
            answer = server.getresponse()
            connection.settimeout(idle_seconds)
            self.reply(answer.status, iter(answer.read1, b""))

    def reply(self, status, chunks, end=True):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if end:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
