"""A small client for the few API calls that the project makes.

It reads kubeconfig files itself. The `kubernetes` package would double the agent's memory, is most of an image, and
chooses another context, identity or proxy than kubectl in several cases.
"""
