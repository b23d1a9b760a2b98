"""The failure that a command reports as one line and exit 1."""


class Failure(Exception):
    pass


class UsageError(Exception):
    """Arguments that are wrong together: one line, and exit 2."""
