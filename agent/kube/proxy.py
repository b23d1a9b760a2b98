"""Which proxy leads to an API server, by kubectl's rules."""

import ipaddress
import os
from urllib.parse import SplitResult

SCHEMES = ("http", "https", "socks5")


def is_loopback(host: str) -> bool:
    return host == "localhost" or _is_in(host, "127.0.0.0/8") or _is_in(host, "::1")


def proxy_from_environment(server: SplitResult) -> str:
    """HTTPS_PROXY or HTTP_PROXY, unless the server is this machine or NO_PROXY covers it."""
    host = server.hostname or ""
    port = server.port or (443 if server.scheme == "https" else 80)
    exceptions = [entry.strip().lower() for entry in _variable("NO_PROXY").split(",")]
    if is_loopback(host) or any(_covers(entry, host, port) for entry in exceptions if entry):
        return ""
    proxy = _variable(f"{server.scheme.upper()}_PROXY")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is `*`, a network, an address, a domain, or `.domain` for its subdomains alone. It may name a port."""
    if entry == "*" or _is_in(host, entry):
        return True
    name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*")
    return host == name or host.endswith(name if name.startswith(".") else f".{name}")


def _is_in(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
