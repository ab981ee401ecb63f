import time
import uuid

import pytest

from porch_django.cache import FifoCache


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
def at(monkeypatch):
    """Stop the real clock in the middle of the given millisecond."""

    def move(ms):
        monkeypatch.setattr(time, "time", lambda: (ms + 0.5) / 1000)

    return move
