import pytest

from porch_django import flags
from porch_django.models import Flag
from tests.flags.helpers import form_of

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("field", ["actors", "segments"])
@pytest.mark.parametrize(
    ("meanwhile", "typed", "stored"),
    [("a", "a b c", "a c"), ("a b d", "b c", "b d c"), ("a b c", "a b c", "a b c"), ("a", "b", "")],
)
def test_a_form_left_open_adds_and_removes_only_what_was_edited(
    admin_client, field, meanwhile, typed, stored
):
    for name in "abcd":
        flags.segment(name)(bool)
    flags.set("banner", True, **{field: "a b"})
    url, data = form_of(admin_client, "banner")
    flags.set("banner", True, **{field: meanwhile})
    admin_client.post(url, data | {field: typed})
    assert getattr(Flag.objects.get(), field) == stored.split()


def test_a_list_that_a_link_filled_in_is_kept(admin_client):
    url, data = form_of(admin_client, "banner&actors=1")
    admin_client.post(url, data | {"on": "on"})
    assert flags.is_on("banner", 1) and not flags.is_on("banner", 2)
