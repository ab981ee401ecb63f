import re

import pytest

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag, FlagChange
from tests.flags.helpers import LIST

pytestmark = pytest.mark.django_db

PAGE = f"{LIST}detail/?name=banner"


def marked(page):
    return re.findall(r"<(ins|del)>([^<]*)", page)


def test_lines_that_hold_whole_lists_and_no_description_open_and_restore(admin_client):
    """As the first release wrote them, followed by a line that builds on them."""
    old, new = ([str(n) for n in range(start, start + 100)] for start in (1000, 1001))
    before, after = ({"on": 1, "percent": None, "actors": a, "segments": None} for a in (old, new))
    Flag.objects.create(name="banner", on=1, actors=new, description="Kept")
    FlagChange.objects.all().delete()
    first = FlagChange.objects.create(name="banner", before=before, after=after)
    flags.set("banner", True, actors=[*new, "2000"])
    shown = marked(admin_client.get(PAGE).text)
    assert shown == [("ins", "2000"), ("del", "1000"), ("ins", "1100")]
    admin_client.post(f"{LIST}restore/", {"change": first.pk, "side": "before"})
    assert Flag.objects.values_list("actors", "description").get() == (old, "Kept")


def test_a_large_change_has_a_page_of_its_own(admin_client):
    flags.set("banner", True, actors=range(1000, 1100))
    assert "and 70 more" in admin_client.get(PAGE).text
    assert len(marked(admin_client.get(f"{PAGE}&line={history.last_id('banner')}").text)) == 100


def test_a_line_whose_earlier_ones_were_deleted_says_so(admin_client):
    for count in (50, 51):
        flags.set("banner", True, actors=range(count))
    FlagChange.objects.order_by("pk").first().delete()
    assert "have been deleted" in admin_client.get(PAGE).text
    restore = {"change": history.last_id("banner"), "side": "after"}
    assert admin_client.post(f"{LIST}restore/", restore).status_code == 400
