"""Acts on the whole cluster: turns the inventories on Nodes into InstanceTypes, and fences degraded Nodes."""
