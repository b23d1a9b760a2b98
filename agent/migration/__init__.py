"""Switching from another labeller: how its labels differ from a compat profile's, and how the agent takes them over."""
