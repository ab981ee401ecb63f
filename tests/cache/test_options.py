import re
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured

from porch_django.cache import options


def test_the_defaults(make, backend):
    limits = {"FifoCache": (10_000, 64 * 2**20), "SharedCache": (1_000_000, 256 * 2**20)}
    assert make()._limits == limits[backend.__name__]
    assert options.default_timeout({}) == 300


@pytest.mark.parametrize("typed", [1000, "1000", " 1_000 ", 1e3])
def test_limits_may_arrive_as_text(make, typed):
    assert make(MAX_ENTRIES=typed, MAX_BYTES=typed)._limits == (1000, 1000)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [(" 60 ", 60), (0.5, 0.5), (timedelta(minutes=1), 60), (None, None), ("None", None), (0, 0)],
)
def test_timeout_is_read_as_typed(make, typed, seconds):
    assert repr(make({"TIMEOUT": typed}).default_timeout) == repr(seconds)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        *(
            ({"OPTIONS": {name: bad}}, f"OPTIONS[{name!r}] is {bad!r}. Use a whole number")
            for name in ["MAX_ENTRIES", "MAX_BYTES"]
            for bad in [0, -1, 1.5, True, None, "", "64MB", "inf"]
        ),
        ({"OPTIONS": {"max_entries": 5}}, "Did you mean 'MAX_ENTRIES'?"),
        ({"OPTIONS": {"pool": 5}}, "Use MAX_ENTRIES or MAX_BYTES"),
        ({"OPTIONS": {"CULL_FREQUENCY": 3}}, "Remove it"),
        ({"OPTIONS": None}, "OPTIONS is None. Use a dict"),
        ({"MAX_BYTES": 5}, "Move it into OPTIONS."),
        ({"TIMEOUT": "5m"}, "TIMEOUT is '5m'. Use seconds"),
    ],
)
def test_bad_settings_are_refused_with_the_fix(make, params, words):
    with pytest.raises(ImproperlyConfigured, match=re.escape(words)):
        make(params)


@pytest.mark.only("shared")
def test_the_database_must_be_an_alias(make):
    with pytest.raises(ImproperlyConfigured, match="Use an alias from DATABASES: 'default'"):
        make(DATABASE="cache")


def test_the_cache_works_before_django_is_set_up(pytestconfig):
    code = """
import os, sys
sys.modules.update(_sqlite3=None, fcntl=None)  # As some builds of Python lack them.
vars(os).pop("fork", None)  # Those without fcntl lack this too.
from django.conf import settings
from porch_django.cache import FifoCache
print(FifoCache("", {}).get_or_set("k", list), settings.configured)
del sys.modules["_sqlite3"]
from porch_django.cache import SharedCache
print(SharedCache("", {}).default_timeout, settings.configured)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath)
    assert printed.split() == [b"[]", b"False", b"300", b"False"]
