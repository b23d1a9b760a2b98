"""Times as Kubernetes, NFD and log collectors read them."""

import time


def timestamp(seconds: float) -> str:
    """RFC 3339, in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
