"""What to do about each fault and state, in one line. docs/runbook.md has a section for each."""

from probes import Fault

REMEDIES: dict[str, str] = {
    Fault.LOST: "drain and reboot the node; if it happens again, reseat or replace the card",
    Fault.NOT_IN_DRIVER: "look in `dmesg` for why the driver did not take the card; `lspci -k` shows what is bound",
    Fault.VANISHED: "power-cycle the node, then reseat or replace the card; to accept the loss, set expected-count",
    Fault.RESET_REQUIRED: "drain the node, then reset the card or reboot",
    Fault.MEMORY_FAILED: "replace the card: it has no spare memory left",
    Fault.FABRIC_ERROR: "read the fabric manager's log, restart it, then reset the cards",
    Fault.VENDOR_FAILED: "drain the node, and run the vendor's tool for its error code",
    Fault.VENDOR_WARNING: "run the vendor's tool for its error code",
    Fault.MEMORY_REPAIR_PENDING: "reset the card or reboot when the node is next idle",
    Fault.UNCORRECTABLE_ERRORS: "reset the card when it is next idle; replace it if the errors return",
    Fault.FABRIC_WAITING: "check that the fabric manager is running; this is normal for minutes after a boot",
    Fault.LINKS_DOWN: "reset the cards when they are next idle; if the links stay down, have the board checked",
    Fault.NARROW_LINK: "reseat the card or its riser at the next maintenance",
    "too-few": "find the cards that are not on the bus with `lspci`, or correct expected-count",
    "stale": "run `accelscout discover` on the node to see why its probe fails",
    "unverified": "install the vendor's driver and tool; `accelscout discover` on the node tells which is missing",
}
