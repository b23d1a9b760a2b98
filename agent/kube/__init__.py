"""A small client for the few API calls that the project makes.

The `kubernetes` package reads kubeconfig files for it, in a child: imported here it would double the agent's memory.
"""
