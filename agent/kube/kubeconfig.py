"""A child process: prints the server and credentials of the kubeconfig in argv[1] as JSON, or exits with the fault."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass


class _Raising(logging.Handler):
    """The library logs a failed credential plugin and carries on as nobody."""

    def emit(self, record: logging.LogRecord) -> None:
        raise ValueError(record.getMessage())


def resolve(paths: str, context: str) -> dict[str, Any]:
    from kubernetes import client, config

    if not any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep)):
        raise ValueError("there is no such file")
    settings = client.Configuration()
    config.load_kube_config(paths, context or None, client_configuration=settings, persist_config=False)
    host = urlsplit(settings.host).hostname or ""
    return {
        "server": settings.host,
        "authorization": next((entry["value"] for entry in settings.auth_settings().values()), None),
        "authority": _pem(settings.ssl_ca_cert),
        "identity": _pem(settings.cert_file, settings.key_file),
        "verify": settings.verify_ssl,
        "server_name": settings.tls_server_name,
        "proxy": None if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host) else settings.proxy,
    }


def _pem(*paths: str | None) -> str:
    """The contents, because the library's files for inline data go when this process does."""
    return "\n".join(Path(path).read_text("ascii", "ignore") for path in paths if path)


def main() -> None:
    logging.getLogger().addHandler(_Raising(logging.ERROR))
    try:
        print(json.dumps(resolve(*sys.argv[1:])))
    except Exception as error:
        sys.exit(" ".join(str(error).split()) or type(error).__name__)


if __name__ == "__main__":
    main()
