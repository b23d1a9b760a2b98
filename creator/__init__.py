"""Turns the inventories on Nodes into InstanceTypes."""
