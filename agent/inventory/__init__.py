"""Readings, and the last good ones, give the node's devices, families and state."""
