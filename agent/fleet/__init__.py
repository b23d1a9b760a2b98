"""Views of the whole cluster, worked out from what the agents wrote on its Nodes. Nothing here does I/O."""
