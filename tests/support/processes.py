"""Programs that a test starts, waits for and ends."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import urllib3

from tests.support.machine import PROJECT, SCRIPTS


class MissingProgram(Exception):
    pass


def find_program(name):
    folders = [os.environ.get("KUBEBUILDER_ASSETS"), str(PROJECT / ".tools/bin"), os.environ["PATH"]]
    if path := shutil.which(name, path=":".join(filter(None, folders))):
        return path
    raise MissingProgram(f"{name} is not installed: see docs/contributing.md")


def as_root_of_a_namespace(*flags):
    """The start of a command line."""
    words = [find_program("unshare"), "--user", "--map-root-user", *flags]
    if subprocess.run([*words, "true"]).returncode:
        raise MissingProgram("this machine allows no user namespace")
    return words


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=30):
    """The first true result. The limit only ends a test that has failed; benchmarks measure speed."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
            assert time.monotonic() < give_up, f"still {result!r} after {seconds} s"
        except AssertionError:
            if time.monotonic() >= give_up:
                raise
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def fetch(port, path):
    try:
        reply = urllib3.request("GET", f"http://127.0.0.1:{port}{path}", retries=False, timeout=10)
    except urllib3.exceptions.HTTPError:
        return 0, ""
    return reply.status, reply.data.decode()


class Service:
    """The agent or the creator, on a loopback port."""

    def __init__(self, machine, *words, program="accelscout"):
        self.port = unused_port()
        self._log = machine.root / f"log-{self.port}"
        command = [SCRIPTS / program, *map(str, words), f"--listen=127.0.0.1:{self.port}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, env=machine.env, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def status(self, path):
        return fetch(self.port, path)[0]

    def ready(self):
        eventually(lambda: self.status("/readyz") == 200)
        return self

    def metrics(self):
        lines = fetch(self.port, "/metrics")[1].splitlines()
        return {name: float(value) for name, _, value in (line.rpartition(" ") for line in lines if line[0] != "#")}

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()
