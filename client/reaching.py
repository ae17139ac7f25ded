"""How a program that serves people reaches Redis: it checks the URL early, and does not wait out an outage."""

from interlock.broker.transport.urls import read_url
from interlock.client.async_client import AsyncClient


def checked_url(typed: str | None) -> str:
    """Empty if none was typed. Raises `ConfigurationError` for a malformed one, and connects to nothing."""
    if url := (typed or "").strip():
        read_url(url)
    return url


def give_up_after(client: AsyncClient, seconds: float) -> None:
    """On this event loop, the client's calls fail once Redis has been away for so long."""
    client.connection.runner.patience = seconds
