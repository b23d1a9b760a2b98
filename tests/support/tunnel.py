"""A loopback forward proxy that speaks CONNECT and SOCKS 5. Whatever it is asked for, it leads to one local port."""

import base64
import contextlib
import select
import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Tunnel(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Visitor)
        self.port = self.server_address[1]
        self.target_port = target_port
        self.logins = []  # the `user:password` of each visitor
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Visitor(StreamRequestHandler):
    def handle(self):
        is_socks = self.rfile.read(1) == b"\x05"
        self.server.logins.append(self.greet_socks() if is_socks else self.greet_http())
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            other_end = {self.connection: target, target: self.connection}
            while True:
                source = select.select(list(other_end), [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                other_end[source].sendall(data)

    def greet_http(self):
        login = b""
        for line in iter(self.rfile.readline, b"\r\n"):
            if line.lower().startswith(b"proxy-authorization:"):
                login = base64.b64decode(line.split()[-1])
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return login.decode()

    def greet_socks(self):
        self.counted()  # the methods on offer
        self.wfile.write(b"\x05\x02")  # we choose a user name and a password
        self.rfile.read(1)
        login = self.counted() + b":" + self.counted()
        self.wfile.write(b"\x01\x00")
        self.rfile.read(10)  # a request for an IPv4 address and a port
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return login.decode()

    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])
