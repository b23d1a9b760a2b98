"""What an operator tells the probes about the machine."""

from typing import NamedTuple


class Machine(NamedTuple):
    """Where to look, and for how long."""

    sysfs: str = "/sys"
    host_root: str | None = None
    probe_timeout: float = 30.0
    driver_root: str | None = None  # where NVIDIA's driver is installed, as the host sees it
    open_confidential_gpus: bool = False
