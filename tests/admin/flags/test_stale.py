"""A page that was loaded before someone else's change."""

import threading

import pytest
from django.db import connection

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag
from porch_django.models.flag import flag_transaction, lock
from porch_django.support.threads import in_thread
from tests.flags.helpers import LIST, fields_of, form_of, sql

pytestmark = pytest.mark.django_db

REFUSED = "changed after your page was loaded"
MEANWHILE = {
    # An id that no user has, or the page would show a name.
    "edited": (lambda: flags.set("banner", False, actors=[987654]), "<ins>987654</ins>"),
    "described": (lambda: Flag.objects.update(description="Careful"), "<ins>Careful</ins>"),
    "deleted": (lambda: Flag.objects.all().delete(), "It has been deleted."),
    "sql": (lambda: sql("UPDATE wf_flags SET percent = 90"), "plain SQL"),
}


def stored():
    return list(Flag.objects.values()), history.entries().count()


def presses(client):
    """Every way of changing the flag, as pages that are loaded now would send it."""
    url, form = form_of(client, "banner")
    delete = url.replace("change", "delete")
    on_list = {"seen": client.get(LIST).context["rows"][0]["seen"]}
    on_page = {"seen": client.get(f"{LIST}detail/?name=banner").context["seen"]}
    first = history.ids("banner").last()
    return {
        "form": (url, form | {"on": "on"}),
        "switch": (f"{LIST}switch/", on_list | {"name": "banner", "on": 1}),
        "restore": (f"{LIST}restore/", on_page | {"change": first, "side": "after"}),
        "delete": (delete, {"post": "yes", "seen": client.get(delete).context["seen"]}),
    }


@pytest.mark.parametrize("meanwhile", MEANWHILE)
def test_every_write_from_a_stale_page_is_refused_and_shows_what_changed(admin_client, meanwhile):
    flags.set("banner", True)
    flags.set("banner", False, percent=10)
    prepared, (change, shown) = presses(admin_client), MEANWHILE[meanwhile]
    change()
    before = stored()
    for way, (url, data) in prepared.items():
        page = admin_client.post(url, data, follow=True).text
        assert REFUSED in page and shown in page.partition(REFUSED)[2][:2000], way
        assert stored() == before, way


@pytest.mark.parametrize("way", ["form", "switch", "restore", "delete"])
def test_a_current_page_writes(admin_client, way):
    flags.set("banner", True)
    flags.set("banner", False, percent=12.5, actors=[1])
    assert REFUSED not in admin_client.post(*presses(admin_client)[way], follow=True).text
    assert history.entries().count() == 3


@pytest.mark.parametrize("field", ["actors", "segments"])
@pytest.mark.parametrize(
    ("meanwhile", "typed", "result"),
    [("a", "a b c", "a c"), ("a b d", "b c", "b d c"), ("a", "b", "")],
)
def test_a_refused_form_keeps_its_edits_on_top_of_the_change(
    admin_client, field, meanwhile, typed, result
):
    for name in "abcd":
        flags.segment(name)(bool)
    flags.set("banner", True, **{field: "a b"})
    url, data = form_of(admin_client, "banner")
    flags.set("banner", False, **{field: meanwhile})
    refusal = admin_client.post(url, data | {field: typed, "description": "Typed"})
    assert admin_client.post(*fields_of(refusal)).status_code == 302
    flag = Flag.objects.get()
    assert (getattr(flag, field), flag.on, flag.description) == (result.split(), 0, "Typed")


@pytest.mark.parametrize("meanwhile", [{"percent": 0}, {"percent": None}, None])
def test_clearing_a_stale_form_never_opens_the_flag(admin_client, meanwhile):
    flags.set("banner", True, actors=[1])
    url, data = form_of(admin_client, "banner")
    flags.set("banner", True, actors=[1, 2], **meanwhile or {})
    if meanwhile is None:
        Flag.objects.all().delete()
    refusal = admin_client.post(url, data | {"actors": ""})
    assert admin_client.post(*fields_of(refusal)).status_code == 302
    assert [n for n in (1, 2, 3) if flags.is_on("banner", n)] == ([2] if meanwhile else [])


def test_a_flag_that_got_its_row_meanwhile_keeps_its_rollout(admin_client):
    flags.declare("banner")
    url, data = form_of(admin_client, "banner")
    flags.set("banner", False, actors=[5])
    assert admin_client.get(url).url.endswith("/change/")
    refusal = admin_client.post(url, data | {"on": "on", "actors": "6"})
    assert REFUSED in refusal.text
    admin_client.post(*fields_of(refusal))
    assert Flag.objects.get().state == flags.FlagState(True, None, ("5", "6"))


@pytest.mark.parametrize("meanwhile", ["edited", "deleted"])
@pytest.mark.parametrize("way", ["switch", "form", "form with edits"])
def test_switching_off_always_works(staff, way, meanwhile):
    client = staff("change_flag")
    flags.set("banner", True)
    url, data = form_of(client, "banner")
    flags.set("banner", True, actors=[5])
    if meanwhile == "deleted":
        Flag.objects.all().delete()
    if way == "switch":
        url, data = f"{LIST}switch/", {"seen": data["seen"], "name": "banner"}
    edits = {"on": "0"} if way == "switch" else {"on": "", "percent": "7" * ("edits" in way)}
    page = client.post(url, data | edits, follow=True).text
    assert not flags.is_on("banner", 5, default=True)
    assert "is now off" in page and (REFUSED in page) is ("edits" in way)
    assert Flag.objects.get().percent is None


@pytest.mark.django_db(transaction=True)
def test_nobody_can_make_a_flag_between_the_check_and_the_write():
    sending = threading.Event()

    def note(execute, *args):
        sending.set()
        return execute(*args)

    def rival():
        with connection.execute_wrapper(note):
            flags.set("banner", False, by="second")

    with flag_transaction("default"):
        assert lock("default", "banner") is None
        waiting = in_thread(rival)
        assert sending.wait(30)
        flags.set("banner", True, by="first")
    waiting.result(30)
    assert [line.changed_by for line in history.entries()] == ["second", "first"]
