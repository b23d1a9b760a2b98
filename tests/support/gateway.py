"""A loopback proxy in front of the real API server, for the answers that it cannot be made to give on demand."""

import contextlib
import http.client
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gateway(ThreadingHTTPServer):
    """Queue a status in `faults["PATCH"]`, or "expire" or "silence" in `faults["WATCH"]`. Each is used once."""

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.cluster, self.faults, self.closing = cluster, {"PATCH": [], "WATCH": [], "GET": []}, threading.Event()
        self.kubeconfig = cluster.kubeconfig(
            "gateway", {"token": "agent-token"}, f"http://127.0.0.1:{self.server_port}"
        )
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        queue = self.server.faults.get("WATCH" if "watch=true" in self.path else self.command)
        fault = queue.pop(0) if queue else None
        with contextlib.suppress(OSError, http.client.HTTPException):
            if fault == "silence":
                self.reply(200, iter(self.server.closing.wait, True))
            elif fault == "expire":
                self.reply(200, [json.dumps({"type": "ERROR", "object": {"code": 410}}).encode() + b"\n"])
            elif fault:
                self.reply(fault, [b'{"message": "made up by the gateway"}'])
            else:
                tls = ssl.create_default_context(cafile=self.server.cluster.certificate)
                server = http.client.HTTPSConnection("127.0.0.1", self.server.cluster.port, context=tls)
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                self.reply(answer.status, iter(answer.read1, b""))

    do_GET = do_PATCH = do_POST = relay

    def reply(self, status, chunks):
        self.send_response(status)
        for header in (
            ("Transfer-Encoding", "chunked"),
            ("Connection", "close"),
            *[("Retry-After", "1")] * (status == 429),
        ):
            self.send_header(*header)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
