from datetime import timedelta
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from porch_django import conf


def test_none_is_required(settings):
    del settings.PORCH
    assert conf.read() == (conf.Settings(), [])


def test_values_as_they_come_from_the_environment(configure):
    configure(THREADS=" 8 ", LEASE="2.5", STUCK_AFTER=timedelta(hours=1), FLAG_REFRESH="None")
    configure(RUN_DIR="/run/porch\n")
    assert conf.get() == conf.Settings(
        threads=8, lease=2.5, stuck_after=3600, flag_refresh=None, run_dir=Path("/run/porch")
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("THREADS", 0, "whole number"),
        ("THREADS", True, "whole number"),
        ("BUDGET", "many", "whole number"),
        ("LEASE", 0, "more than 0"),
        ("LEASE", "nan", "more than 0"),
        ("SHUTDOWN_GRACE", -1, "0 or more"),
        ("RUN_DIR", 5, "path of a folder"),
        ("RUN_DIR", "~no-such-user/run", "path of a folder"),
        ("threads", 4, "Did you mean 'THREADS'"),
        ("POLL", 4, "POLL_INTERVAL"),
    ],
)
def test_a_bad_setting_names_the_key_and_the_fix(configure, key, value, message):
    configure(**{key: value})
    with pytest.raises(ImproperlyConfigured, match=f"{key}.*{message}"):
        conf.get()
