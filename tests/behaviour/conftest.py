import pytest


@pytest.fixture(autouse=True)
def workers_stop_promptly(monkeypatch):
    """These tests replace workers hundreds of times, and each stop waits for idle threads to wake."""
    monkeypatch.setattr("interlock.actors.worker._WAKE_MS", 20)
