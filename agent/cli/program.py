"""How a command ends: an exit code, and one line for a failure."""

import gc
import os
import signal
import sys
from collections.abc import Callable

from agent.errors import Failure
from presets import PresetsError
from probes.bus import BusError
from probes.errors import CaptureError, HelperDied
from probes.text import printable


def run_program(name: str, command: Callable[[], None]) -> int:
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignoring it is inherited, and would hide how children end
    exit_on_sigterm(128 + signal.SIGTERM)
    try:
        command()
        return 0
    except (Failure, PresetsError, BusError, CaptureError, HelperDied) as error:
        note(f"{name}: {error}")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        return 128 + signal.SIGPIPE
    finally:
        gc.freeze()  # spares the exit a last collection, which is a twentieth of `discover`


def exit_on_sigterm(code: int) -> None:
    """By exception, so that probe children are killed on the way out."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(code))


def note(line: str) -> None:
    print(printable(line, 2000), file=sys.stderr)
