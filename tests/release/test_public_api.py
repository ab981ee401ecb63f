"""`public_api.txt` is a promise. A line may only gain an optional parameter, and never go."""

import re
from pathlib import Path

from porch_django import jobs
from porch_django.jobs import Failure
from tests.release import surface

HERE = Path(__file__).parent
PINNED = set((HERE / "public_api.txt").read_text().splitlines())


def test_all_that_was_promised_is_still_offered():
    assert sorted(PINNED - set(surface.lines())) == []


def test_all_that_is_offered_is_pinned():
    assert sorted(set(surface.lines()) - PINNED) == []


def test_the_reference_names_the_same_modules():
    introduction = (HERE.parents[1] / "docs/reference.md").read_text().partition("##")[0]
    assert sorted(re.findall(r"`(?:porch_django)?\.(\w+)`", introduction)) == list(surface.MODULES)


def test_porchs_own_errors_are_stored_under_their_public_names():
    for name in ("BadPayload", "Cancelled", "Crashed", "GiveUp"):
        assert Failure.of(getattr(jobs, name)()).error == f"porch_django.jobs.{name}"
