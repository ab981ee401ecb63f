import time


def wait_for(condition, timeout=30, what=None):
    """Return the first true value of `condition()`. The timeout only bounds a failing test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.01)
    return value
