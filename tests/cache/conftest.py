import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from porch_django.cache import FifoCache
from porch_django.cache.stampede import Computations


@pytest.fixture
def make():
    """Build caches that share this test's own LOCATION. Keywords are OPTIONS."""
    location = uuid.uuid4().hex

    def build(params=None, backend=FifoCache, **options):
        return backend(location, {"OPTIONS": options, **(params or {})})

    yield build
    build().clear()


@pytest.fixture
def cache(make):
    return make()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(20) as executor:
        yield executor


@pytest.fixture
def waiters(monkeypatch):
    """Grows by one each time that a caller starts to wait."""
    seen, join = [], Computations._join

    def spy(*args, **kwargs):
        if joined := join(*args, **kwargs):
            seen.append(joined)
        return joined

    monkeypatch.setattr(Computations, "_join", spy)
    return seen


@pytest.fixture
def at(monkeypatch):
    """Stop the real clock in the middle of the given millisecond."""

    def move(ms):
        monkeypatch.setattr(time, "time", lambda: (ms + 0.5) / 1000)

    return move
