"""List, then watch, for ever: through outages, expired versions and watches that fall silent."""

import random
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Protocol

from agent.kube.backoff import Backoff
from agent.kube.client import SILENCE_SECONDS, Client
from agent.kube.errors import ApiError, SilentError
from agent.kube.objects import Metadata, Query

HEALTHY_SECONDS = 2.0  # a watch that ends sooner has failed, whatever it says


class Observer(Protocol):
    def listed(self, objects: Iterable[Metadata]) -> None:
        """All that exist. Reading them fetches pages, and can raise ApiError."""

    def watching(self) -> None:
        """A watch is established, so what was last seen stays current. Called again at each reconnection."""

    def changed(self, metadata: Metadata, deleted: bool) -> None: ...

    def lost(self) -> None:
        """What was last seen may be out of date from now until the next `listed`."""


class Follower:
    def __init__(
        self, client: Client, path: str, query: Query, observer: Observer, silence: float = SILENCE_SECONDS
    ) -> None:
        self._client, self._path, self._query, self._observer, self._silence = client, path, query, observer, silence
        self._backoff, self._version = Backoff(f"watch {path.rpartition('/')[2]}"), ""

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if not self._version:
                    self._observer.listed(self._list())
                self._watch(stop)
                pause = random.uniform(0, 1)
            except ApiError as error:
                # List again after any error: a restored etcd would accept the old version and then say nothing.
                self._version = ""
                self._observer.lost()
                pause = self._backoff.failed(error)
            stop.wait(pause)

    def _list(self) -> Iterator[Metadata]:
        for items, version in self._client.pages(self._path, self._query):
            self._version = version
            yield from items

    def _watch(self, stop: threading.Event) -> None:
        began = time.monotonic()
        events = self._client.watch(self._path, self._query, self._version, self._observer.watching, self._silence)
        try:
            for kind, metadata in events:
                if stop.is_set():
                    return
                self._backoff.succeeded()
                self._version = metadata["resourceVersion"]
                if kind != "BOOKMARK":
                    self._observer.changed(metadata, kind == "DELETED")
        except SilentError:
            if time.monotonic() - began < self._silence:  # not a quiet watch, but a server too busy to connect
                raise
        except ApiError as error:
            if error.status != 410 or time.monotonic() - began < HEALTHY_SECONDS:
                raise
            self._version = ""  # expiry is routine
        if time.monotonic() - began < HEALTHY_SECONDS:
            raise ApiError(0, "the watch ended at once")
        self._backoff.succeeded()
