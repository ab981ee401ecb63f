import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from porch_django.cache import FifoCache, SharedCache
from porch_django.cache.stampede import Computations
from porch_django.db.cache.table import CacheTable

PARAMS = {
    "fifo": pytest.param(FifoCache, id="fifo"),
    "shared": pytest.param(SharedCache, id="shared", marks=pytest.mark.django_db),
}


def pytest_generate_tests(metafunc):
    """A test runs on both backends, unless `only` names one."""
    if "backend" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        backends = only.args if only else PARAMS
        metafunc.parametrize("backend", [PARAMS[kind] for kind in backends], indirect=True)


@pytest.fixture
def backend(request):
    return request.param


@pytest.fixture
def make(backend):
    """Build caches that share this test's own LOCATION. Keywords are OPTIONS."""
    location = uuid.uuid4().hex

    def build(params=None, backend=backend, **options):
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
    """Stop the real clock, and the database's, in the middle of the given millisecond."""

    clock = CacheTable.clock

    def move(ms):
        stopped = lambda table, stamp=None: clock(table, ms if stamp is None else stamp)  # noqa: E731
        monkeypatch.setattr(CacheTable, "clock", stopped)
        monkeypatch.setattr(time, "time", lambda: (ms + 0.5) / 1000)

    return move
