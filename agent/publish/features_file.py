"""Publishes through a Node Feature Discovery file. Its expiry line takes the labels away if the agent is removed."""

import contextlib
import logging
import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from agent.clock import timestamp
from agent.errors import Failure
from agent.publish.patch import Wanted

MAX_FILE = 64 << 10  # NFD ignores a larger file whole
MIN_LIFETIME = 3600.0  # outlasts a rollout, an image pull and a reboot
_MEMO = "# inventory: "
log = logging.getLogger(__name__)


class FeaturesFile:
    tasks: tuple[Callable[..., None], ...] = ()

    def __init__(self, path: str, scan_seconds: float, dry_run: bool) -> None:
        self._path, self._lifetime, self._dry_run = Path(path), max(MIN_LIFETIME, 6 * scan_seconds), dry_run
        self._body, self._written, self._renew_at, self._problem = "", b"", 0.0, ""
        self.patches = Counter({"success": 0, "error": 0})
        self.up_to_date = False
        if not self._path.name or self._path.name.startswith(".") or not self._path.parent.is_dir():
            raise Failure(f"cannot write {path}: its folder must exist, and NFD ignores a name that starts with a dot")

    def stored_inventory(self) -> str | None:
        """With no annotation, a comment in the file carries the last good reading over a restart."""
        lines = self._on_disk().decode(errors="replace").splitlines()
        return next((line.removeprefix(_MEMO) for line in lines if line.startswith(_MEMO)), None)

    def publish(self, wanted: Wanted) -> None:
        try:
            self.write(wanted)
            self.up_to_date, self._problem = True, ""
        except Failure as error:
            if str(error) != self._problem:
                log.warning("%s", error)
            self.up_to_date, self._problem = False, str(error)
            self.patches["error"] += 1

    def write(self, wanted: Wanted) -> None:
        """Raises Failure, and then leaves the last file as it was."""
        body = _body(wanted)
        if body == self._body and time.time() < self._renew_at and (self._dry_run or self._on_disk() == self._written):
            return
        expiry = timestamp(time.time() + self._lifetime)
        text = f"# +expiry-time={expiry}\n{body}"
        if self._dry_run:
            print(text, end="")
        else:
            self._replace(text.encode())
            if body != self._body:
                log.info("wrote %d labels to %s", len(wanted.all_labels), self._path)
        self._body, self._renew_at = body, time.time() + self._lifetime / 6

    def _replace(self, data: bytes) -> None:
        draft = self._path.with_name(f".{self._path.name}.draft")  # NFD skips dot files
        try:
            draft.write_bytes(data)
            draft.chmod(0o644)  # its worker is not root
            os.replace(draft, self._path)
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise Failure(f"cannot write {self._path}: {error.strerror}") from error
        self._written = data
        self.patches["success"] += 1

    def _on_disk(self) -> bytes:
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            return file.read(MAX_FILE)
        return b""


def _body(wanted: Wanted) -> str:
    room = MAX_FILE - 100
    labels = "".join(f"{key}={value}\n" for key, value in wanted.all_labels.items())
    if len(labels) > room:
        raise Failure(f"the labels are past NFD's limit of {MAX_FILE >> 10} KiB a file")
    with_memo = f"{labels}{_MEMO}{wanted.annotation}\n"
    return with_memo if len(with_memo) <= room else labels
