"""How a call to the API server fails."""

from agent.errors import Failure
from probes.text import printable


class ApiError(Failure):
    """`status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(printable(message, 600))
        self.status, self.retry_after = status, retry_after

    @property
    def refused(self) -> bool:
        """The server understood, and RBAC, a policy or validation said no."""
        return self.status in (400, 403, 422)


class SilentError(ApiError):
    """The connection stands, and nothing came in time."""
