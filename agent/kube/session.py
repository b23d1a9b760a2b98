"""Sends one request under one set of credentials, and turns every way that it can fail into an ApiError."""

import contextlib
import json
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3

from agent import __version__
from agent.kube.credentials import Credentials
from agent.kube.errors import ApiError, SilentError, TlsError
from agent.kube.objects import Json, Query
from agent.kube.transport import open_pool

CONNECT_SECONDS = 10.0
REPLY_SECONDS = 20.0
MAX_RETRY_AFTER = 120


class Body(NamedTuple):
    content_type: str
    document: Json


class Request(NamedTuple):
    method: str
    path: str
    query: Query
    accept: str
    body: Body | None = None
    wait: float = REPLY_SECONDS  # the longest silence


class Session:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        with as_api_errors(credentials.server):
            self._pool = open_pool(credentials)

    def send(self, request: Request) -> urllib3.BaseHTTPResponse:
        """A successful reply, with its body still to be read."""
        server = self.credentials.server
        query = urlencode({key: value for key, value in request.query.items() if value})
        with as_api_errors(server):
            reply = self._pool.request(
                request.method,
                f"{server}{request.path}?{query}",
                body=json.dumps(request.body.document) if request.body else None,
                headers=self._headers(request),
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=request.wait),
                retries=False,
                preload_content=False,
            )
            if reply.status >= 300:
                with contextlib.closing(reply):
                    raise _refusal(reply)
        return reply

    def _headers(self, request: Request) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict({"Accept": request.accept, "User-Agent": f"accelscout/{__version__}"})
        if request.body:
            headers["Content-Type"] = request.body.content_type
        for name, value in self.credentials.headers():
            headers.add(name, value.encode().decode("latin-1"))  # the library sends Latin-1, and names are UTF-8
        return headers


@contextlib.contextmanager
def as_api_errors(server: str) -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.ReadTimeoutError as error:
        raise SilentError(0, f"the API server at {server} did not answer in time") from error
    except urllib3.exceptions.SSLError as error:
        raise TlsError(0, f"cannot reach the API server at {server}: {error}") from error
    except urllib3.exceptions.ProxyError as error:
        reason = error.original_error.__cause__ or error.original_error
        raise ApiError(0, f"cannot reach the API server at {server} through the proxy: {reason}") from error
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise ApiError(0, f"cannot reach the API server at {server}: {error.__cause__ or error}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise ApiError(0, f"{server} did not answer like a Kubernetes API server") from error


def _refusal(reply: urllib3.BaseHTTPResponse) -> ApiError:
    message = reply.read(1 << 16).decode(errors="replace")
    with contextlib.suppress(ValueError, LookupError, TypeError):
        message = json.loads(message)["message"]
    pause = reply.headers.get("Retry-After", "")
    retry_after = min(int(pause), MAX_RETRY_AFTER) if pause.isdecimal() else 0
    return ApiError(reply.status, f"the API server answered {reply.status}: {message}", retry_after)
