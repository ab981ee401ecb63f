import pytest
from django.core.management import CommandError

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag
from tests.flags.conftest import clean_registry, no_timed_refresh  # noqa: F401
from tests.flags.helpers import insert_by_sql, porch_flag

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("value", "words"),
    [
        *((value, "on for everyone") for value in ("ON", "true")),
        *((value, "on for 12.5%") for value in ("12.5%", "12,50 %", "ON 12.5%")),
        ("1 %", "on for 1%"),
        ("off 5 %", "off (set up for 5%)"),
        ("Off", "off"),
    ],
)
def test_the_command_sets_a_flag(value, words):
    flags.declare("banner")
    assert porch_flag(" Banner", *value.split()) == porch_flag() == f"banner  {words}\n"
    assert history.entries().get().changed_by.endswith("(shell)")


@pytest.mark.parametrize("words", [["nope"], ["é", "on"], ["a", "25"], ["a", "1"], ["a", "200%"]])
def test_the_command_refuses_bad_input(words):
    with pytest.raises(CommandError, match=r"Use|Add"):
        porch_flag(*words)
    assert not Flag.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_row_that_plain_sql_misnamed_is_never_read_and_the_command_says_so():
    insert_by_sql("new banner")
    assert not flags.is_on("banner")  # Fills the map.
    with pytest.raises(ValueError, match="can't name a flag"):
        flags.is_on("new banner")
    assert porch_flag().startswith("'new banner' is not a valid name")


def test_the_command_prints_stored_text_as_text():
    Flag.objects.create(name="banner", on=1, segments=["\x1b[2j"])
    assert "segment \\x1b[2j" in porch_flag()


def test_zero_percent_does_not_switch_a_flag_on():
    flags.set("banner", False, percent=50, actors=[1])
    porch_flag("banner", "0%")
    assert Flag.objects.get().state == flags.FlagState(False, 0, ("1",))


def test_the_command_refuses_a_near_miss_unless_told_to_create_it(capsys):
    flags.set("checkout", True)
    for words in ([], ["off"]):
        with pytest.raises(CommandError, match=r"Did you mean 'checkout'.*--create"):
            porch_flag("chekout", *words)
    assert Flag.objects.count() == 1
    porch_flag("chekout", "on", "--create")
    assert flags.is_on("chekout") and capsys.readouterr().err == ""
    porch_flag("banner", "on")
    assert "so this made it" in capsys.readouterr().err
