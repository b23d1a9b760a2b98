"""What an agent leaves on a Node, as far as the creator reads it."""

import json

FENCE = {"key": "accelscout.io/degraded", "effect": "NoSchedule"}
OTHER_TAINT = {"key": "example.com/mine", "effect": "NoSchedule"}
FENCED = "accelscout.io/fenced"


def inventory(schema=1, **changes):
    group = {"family": "nvidia-t4", "state": "ready", "tier": "small", "count": 1, "unit_cpu": "8", "unit_ram": "32Gi"}
    return {"accelscout.io/inventory": json.dumps({"schema": schema, "state": "ready", "groups": [group | changes]})}


def state(name, present=True):
    return {"accelscout.io/state": name, "accelscout.io/present": str(present).lower()}
