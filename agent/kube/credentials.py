"""Where the API server is and who we are: from a kubeconfig, or from the pod's service account."""

import json
import os
import ssl
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from agent.kube.errors import ApiError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PLUGIN_SECONDS = 120


class Credentials(NamedTuple):
    server: str
    authorization: str | None = None
    authority: str = ""  # PEM; the system's authorities if empty
    identity: str = ""  # PEM: a client certificate and its key
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None
    token_file: Path | None = None

    def header(self) -> dict[str, str]:
        """The kubelet replaces a pod's token long before it expires, so the file is read for every request."""
        value = f"Bearer {_read(self.token_file)}" if self.token_file else self.authorization
        return {"Authorization": value.strip()} if value else {}

    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if not self.verify:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif self.authority:
                context.load_verify_locations(cadata=self.authority)
            else:
                context.load_default_certs()
            if self.identity:
                with os.fdopen(os.memfd_create("identity"), "w") as file:  # a key that never touches a disk
                    print(self.identity, file=file, flush=True)
                    context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        except ssl.SSLError as error:
            raise ApiError(0, f"the certificates for {self.server} cannot be used: {error}") from error
        return context


def load_credentials(kubeconfig: str | None, context: str | None = None) -> Credentials:
    """The given file, else KUBECONFIG, else the service account in a pod, else ~/.kube/config."""
    paths, host = kubeconfig or os.environ.get("KUBECONFIG"), os.environ.get("KUBERNETES_SERVICE_HOST")
    if paths or context or not host:
        return _from_kubeconfig(paths or "~/.kube/config", context)
    server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"
    return Credentials(server, authority=_read(SERVICE_ACCOUNT / "ca.crt"), token_file=SERVICE_ACCOUNT / "token")


def _from_kubeconfig(paths: str, context: str | None) -> Credentials:
    # -P keeps this folder, with its `errors` and `client`, off the child's import path.
    command = [sys.executable, "-P", str(Path(__file__).with_name("kubeconfig.py")), paths, context or ""]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PLUGIN_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ApiError(0, f"cannot load the kubeconfig {paths}: {error}") from error
    if done.returncode:
        raise ApiError(0, f"cannot load the kubeconfig {paths}: {done.stderr.strip().rpartition(chr(10))[2]}")
    return Credentials(**json.loads(done.stdout))


def _read(path: Path) -> str:
    try:
        return path.read_text("ascii", "ignore").strip()
    except OSError as error:
        raise ApiError(0, f"cannot read {path}: {error.strerror}") from error
