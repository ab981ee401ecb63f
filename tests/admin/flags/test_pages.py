import re

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import path
from django.utils.html import escape

from porch_django import flags
from porch_django.admin.flags.flag_admin import FlagAdmin
from porch_django.flags import history
from porch_django.models import Flag
from tests.flags.helpers import LIST, insert_by_sql

pytestmark = pytest.mark.django_db

site = admin.AdminSite(name="ops")
site.register(Flag, FlagAdmin)
urlpatterns = [path("admin/", admin.site.urls), path("back/office/", site.urls)]


def staff(client, *actions):
    user = User.objects.create(username="staff", is_staff=True)
    user.user_permissions.set(
        Permission.objects.filter(codename__in=[f"{a}_flag" for a in actions])
    )
    client.force_login(user)


def state():
    return Flag.objects.get().state


def test_the_list_joins_rows_and_declarations(admin_client):
    flags.declare("fresh", default=True, description="Not stored yet")
    flags.set("banner", True, percent=25, actors=[1, 2, 3], by="deploy")
    page = admin_client.get(LIST).text
    for words in ("On for 25% and 3 users", "not declared in code", "by deploy", "Not stored yet"):
        assert words in page
    assert "banner" not in admin_client.get(LIST, {"q": " STORED "}).text


@pytest.mark.parametrize("name", [" banner", "new banner", "<b>"])
def test_a_row_that_plain_sql_misnamed_is_marked_and_can_only_be_deleted(admin_client, name):
    insert_by_sql(name)
    row = f"{LIST}{Flag.objects.get().pk}"
    page = admin_client.get(LIST).text
    assert f"“{escape(name)}”" in page
    assert "not a valid name" in page
    assert "flag-switch" not in page
    assert f"{row}/delete/" in page
    assert admin_client.post(f"{row}/change/", {"on": "on"}).status_code == 403

    flags.set("banner", True)
    assert admin_client.post(f"{row}/delete/", {"post": "yes"}).status_code == 302
    assert [flag.name for flag in Flag.objects.all()] == ["banner"]
    assert flags.is_on("banner")


def test_a_row_with_a_trailing_space_does_not_block_the_real_flags_switch(admin_client):
    flags.declare("banner")
    insert_by_sql("banner ")
    assert admin_client.post(f"{LIST}switch/", {"name": "banner", "on": "1"}).status_code == 302
    assert flags.is_on("banner")


def test_queries_do_not_grow_with_the_flags(admin_client, django_assert_num_queries):
    flags.set("first", True)
    with CaptureQueriesContext(connection) as one:
        admin_client.get(LIST)
    count = len(one)
    Flag.objects.bulk_create(Flag(name=f"flag{i}") for i in range(120))
    with django_assert_num_queries(count):
        assert "Page 1 of 2" in admin_client.get(LIST).text


def test_the_switch_sets_a_value_and_is_logged(client):
    staff(client, "change")
    flags.declare("banner", default=True)
    for _ in range(2):
        response = client.post(f"{LIST}switch/", {"name": "banner", "on": 0, "next": "//other/"})
        assert (response.url, flags.is_on("banner")) == (LIST, False)
    assert history.entries().get().changed_by == "staff"
    assert LogEntry.objects.first().change_message == "banner is now off."
    assert client.post(f"{LIST}switch/", {"name": "unheard", "on": 1}).status_code == 403


def test_a_viewer_can_change_nothing(client):
    staff(client, "view")
    flags.set("banner", True)
    flags.set("banner", False)
    pk, change = Flag.objects.get().pk, history.entries()[0].pk
    for url in (LIST, f"{LIST}detail/?name=banner", f"{LIST}{pk}/change/", f"{LIST}{pk}/history/"):
        page = client.get(url, follow=True)
        assert page.status_code == 200 and "flag/switch/" not in page.text
    data = {"name": "banner", "on": 1, "change": change, "side": "before", "post": "yes"}
    stale_off = {"seen": "0-0-banner", "on": "", "initial-on": "True"}
    for route in ("switch", "restore", "add", f"{pk}/change", f"{pk}/delete"):
        for extra in ({}, {"_saveasnew": 1}, {"_popup": 1}, {"seen": "0-0-banner"}):
            assert client.post(f"{LIST}{route}/", data | extra).status_code == 403
    for route, extra in [("switch", {"on": 0}), (f"{pk}/change", {}), ("add", {})]:
        assert client.post(f"{LIST}{route}/", data | stale_off | extra).status_code == 403
    client.post(LIST, {"action": "delete_selected", "_selected_action": pk, "post": "yes"})
    client.post(f"{LIST}detail/?name=banner", data)
    assert state() == flags.FlagState(False)
    assert (history.entries().count(), LogEntry.objects.count()) == (2, 0)


def test_a_viewer_reads_a_flag_in_words_with_everyone_listed(client):
    staff(client, "view", "delete")
    flags.set("banner", True, actors=range(1000, 1060))
    pk = Flag.objects.get().pk
    page = client.get(f"{LIST}{pk}/change/", follow=True).text
    assert "On for 60 users" in page and "1058, 1059" in page and f"{pk}/delete/" in page


def test_only_a_name_that_was_never_a_flag_has_no_page(admin_client):
    assert admin_client.get(f"{LIST}detail/?name=banner").status_code == 404
    Flag.objects.create(name="banner").delete()
    assert "Restore" in admin_client.get(f"{LIST}detail/?name=banner").text


def test_pages_need_a_permission_and_changes_a_post_with_a_token(client, admin_user):
    staff(client)
    assert client.get(LIST).status_code == client.get(f"{LIST}detail/?name=a").status_code == 403
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(admin_user)
    for route in ("switch", "restore"):
        assert strict.post(f"{LIST}{route}/", {"name": "a", "on": 1}).status_code == 403
        assert strict.get(f"{LIST}{route}/", {"name": "a", "on": 1}).status_code == 405


def test_a_deleted_flag_can_be_restored(admin_client):
    flags.set("banner", True, percent=12.5, actors=[7])
    before = state()
    admin_client.post(f"{LIST}{Flag.objects.get().pk}/delete/", {"post": "yes"})
    deletion = history.entries()[0]
    assert (deletion.changed_by, deletion.after) == ("admin", None)
    admin_client.post(f"{LIST}restore/", {"change": deletion.pk, "side": "before"})
    assert state() == before


def test_the_form_takes_what_people_paste(admin_client):
    flags.segment("staff")(bool)
    data = {"name": " Banner ", "on": "on", "percent": " 12.5 %", "segments": "Staff,"}
    admin_client.post(f"{LIST}add/", {**data, "actors": "1, 2\r\n\r\n 3 4,,1"})
    assert Flag.objects.get().name == "banner"
    assert state() == flags.FlagState(True, 12.5, ("1", "2", "3", "4"), ("staff",))
    assert "already exists" in admin_client.post(f"{LIST}add/", data).text


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("name", "café", "a-z"), ("percent", "101", "0 to 100"), ("segments", "x", "no segment x")],
)
def test_the_form_names_the_rule(admin_client, field, value, words):
    response = admin_client.post(f"{LIST}add/", {"name": "banner", field: value})
    assert words in response.context["adminform"].form.errors[field][0]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (" ADMIN ", "in the segment staff"),
        ("acme", "They are listed"),
        ("9" * 30, "not listed"),
        ("", "no user"),
        ("a\0b", "printable"),
    ],
)
def test_it_says_why(admin_client, typed, words):
    flags.segment("staff")(lambda user: getattr(user, "is_staff", False))
    flags.set("banner", True, actors=["acme"], segments=["staff"])
    assert words in admin_client.get(f"{LIST}detail/", {"name": "banner", "actor": typed}).text


def test_html_stays_text_and_nothing_is_inline(admin_client):
    flags.set("banner", True, actors=["<xb>"], by="<xb>")
    Flag.objects.update(description="<xb>", segments=["<xb>"])
    flags.set("banner", True, actors=["<xb>", User.objects.create(username="<xb>")])
    row = f"{LIST}{Flag.objects.get().pk}"
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO wf_flags (name) VALUES ('<xb>')")
    for url in (
        LIST,
        f"{LIST}detail/?name=banner&actor=<xb>&seen=0-0-banner",
        f"{row}/change/",
        f"{row}/delete/",
    ):
        page = admin_client.get(url).text
        assert "&lt;xb&gt;" in page and "<xb>" not in page
        assert not re.search(r"<style| style=| on[a-z]+=|<script(?![^>]* src=)", page)


@pytest.mark.urls(__name__)
def test_it_stays_on_a_custom_site(admin_client):
    base = "/back/office/porch/flag/"
    assert admin_client.post(f"{base}switch/", {"name": "banner", "on": 1}).url == base
    for url in (base, f"{base}detail/?name=banner"):
        page = admin_client.get(url).text
        assert f"{base}switch/" in page and '"/admin/' not in page
