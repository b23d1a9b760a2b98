"""Requests, paged lists and watches. Objects are read as metadata only, and nothing is retried behind the caller."""

import contextlib
import json
import random
import socket
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import urlencode

import urllib3

from agent import __version__
from agent.kube.credentials import Credentials, load_credentials
from agent.kube.errors import ApiError, SilentError
from agent.kube.objects import Json, Metadata, Query

__all__ = ["NODES", "Client", "Json", "Query"]

MANAGER = "accelscout"
NODES = "/api/v1/nodes"
PAGE = 250
CONNECT_SECONDS, REPLY_SECONDS = 10.0, 20.0
SILENCE_SECONDS = 130.0  # the server sends a bookmark every minute
MAX_RETRY_AFTER = 120
_WHOLE = "application/json"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_MERGE_PATCH = "application/merge-patch+json"
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
# A peer that vanished without a word is noticed within a minute, and load balancers keep an idle watch.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]


class Body(NamedTuple):
    content_type: str
    document: Json


class Client:
    """Every method raises ApiError. It can be shared between threads."""

    def __init__(
        self, kubeconfig: str | None, context: str | None = None, credentials: Credentials | None = None
    ) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._use(credentials or load_credentials(kubeconfig, context))

    @property
    def server(self) -> str:
        return self._credentials.server

    def get(self, path: str) -> Json:
        """The object, with its `metadata` alone."""
        return self._call("GET", path, {}, _METADATA)

    def get_whole(self, path: str) -> Json:
        return self._call("GET", path, {}, _WHOLE)

    def patch(self, path: str, patch: Json, manager: str = MANAGER) -> Json:
        """A merge patch: unlike server-side apply it cannot create the object. The reply has `metadata` alone."""
        return self._call("PATCH", path, {"fieldManager": manager}, _METADATA, Body(_MERGE_PATCH, patch))

    def patch_status(self, path: str, patch: Json) -> Json:
        """Patches the status of the object at `path`, and returns the whole object.

        The merge is strategic, because a plain one would replace the list of conditions and erase `Ready`.
        """
        return self._call("PATCH", f"{path}/status", {"fieldManager": MANAGER}, _WHOLE, Body(_STRATEGIC_PATCH, patch))

    def create(self, path: str, body: Json) -> Json:
        return self._call("POST", path, {"fieldManager": MANAGER}, _WHOLE, Body(_WHOLE, body))

    def items(self, path: str, query: Query | None = None) -> Iterator[Metadata]:
        """Every object's metadata, fetched a page at a time."""
        for items, _ in self.pages(path, query):
            yield from items

    def whole_items(self, path: str, query: Query | None = None) -> Iterator[Json]:
        """Every object with its spec and status, fetched a page at a time."""
        for page in self._lists(path, query, _WHOLE):
            yield from page["items"] or ()

    def pages(self, path: str, query: Query | None = None) -> Iterator[tuple[list[Metadata], str]]:
        """Each page's metadata, with the version of the whole list."""
        for page in self._lists(path, query, _METADATA_LIST):
            yield [item["metadata"] for item in page["items"] or ()], page["metadata"]["resourceVersion"]

    def watch(
        self, path: str, query: Query, version: str, established: Callable[[], None], silence: float = SILENCE_SECONDS
    ) -> Iterator[tuple[str, Metadata]]:
        """Event types and metadata, until the server ends the watch."""
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": random.randint(1800, 3600)}
        query = {**query, **options, "resourceVersion": version}
        with self._open("GET", path, query, _METADATA, None, silence) as reply:
            established()
            for line in reply:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 0), f"watch: {event['object'].get('message')}")
                yield event["type"], event["object"]["metadata"]

    def _lists(self, path: str, query: Query | None, accept: str) -> Iterator[Json]:
        token = None
        while token != "":
            page = self._call("GET", path, {**(query or {}), "limit": PAGE, "continue": token}, accept)
            if "items" not in page:
                raise ApiError(0, f"{self.server} did not answer with a list")
            token = page["metadata"].get("continue", "")
            yield page

    def _use(self, credentials: Credentials) -> None:
        options: Json = {
            "ssl_context": credentials.tls(),
            "cert_reqs": "CERT_REQUIRED" if credentials.verify else "CERT_NONE",
            "socket_options": _SOCKET_OPTIONS,
            "maxsize": 3,
        }
        if credentials.server_name:
            options["server_hostname"] = credentials.server_name
        if not credentials.verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # the kubeconfig asked for it
        try:
            proxy = credentials.proxy
            pool = urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"the proxy cannot be used: {error}") from error
        self._credentials, self._pool = credentials, pool

    def _call(self, method: str, path: str, query: Query, accept: str, body: Body | None = None) -> Json:
        with self._open(method, path, query, accept, body, REPLY_SECONDS) as reply:
            document = json.loads(reply.read())
            return dict(document, metadata=document["metadata"])

    @contextlib.contextmanager
    def _open(self, method: str, path: str, query: Query, accept: str, body: Body | None, wait: float) -> Iterator[Any]:
        server, reply = self._credentials.server, None
        kind = body.content_type if body else _WHOLE
        headers = {"Accept": accept, "Content-Type": kind, "User-Agent": f"accelscout/{__version__}"}
        try:
            reply = self._pool.request(
                method,
                f"{server}{path}?{urlencode({key: value for key, value in query.items() if value})}",
                body=None if body is None else json.dumps(body.document),
                headers=headers | self._credentials.header(),
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=wait),
                retries=False,
                preload_content=False,
            )
            if reply.status >= 300:
                raise self._refusal(reply)
            yield reply
        except urllib3.exceptions.ReadTimeoutError as error:
            raise SilentError(0, f"the API server at {server} did not answer in time") from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"cannot reach the API server at {server}: {error.__cause__ or error}") from error
        except (ValueError, LookupError, TypeError) as error:
            raise ApiError(0, f"{server} did not answer like a Kubernetes API server") from error
        finally:
            if reply is not None:
                reply.close()  # a reply that was read whole has already given its connection back

    def _refusal(self, reply: Any) -> ApiError:
        message, pause = reply.read(1 << 16).decode(errors="replace"), reply.headers.get("Retry-After", "")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            message = json.loads(message)["message"]
        if reply.status == 401 and (fresh := load_credentials(self._kubeconfig, self._context)) != self._credentials:
            self._use(fresh)  # for the caller's next try
        retry_after = min(int(pause), MAX_RETRY_AFTER) if pause.isdecimal() else 0
        return ApiError(reply.status, f"the API server answered {reply.status}: {message}", retry_after)
