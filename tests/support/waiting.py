import time


def until(condition, timeout=30, every=0.01):
    """Waits for a condition to give a true value, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(every)
    return value
