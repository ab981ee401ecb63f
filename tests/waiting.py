import time


def wait_for(condition, timeout=30, what=None):
    """Return the first true value of `condition()`. The timeout only bounds a failing test."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what or condition}"
        # Ever less often, since asking takes the processor from whatever is being waited for.
        time.sleep(min(0.01 + waited / 20, 0.1))
    return value
