"""A press that can't be carried out."""

import sqlite3
from contextlib import closing

import pytest
from django.db import OperationalError, connection

from porch_django import flags
from porch_django.admin import guard
from porch_django.models import Job, Pause
from porch_django.queue.lifecycle import actions
from tests.admin import rows

ROOT = "/admin/porch/"
sqlite_only = pytest.mark.skipif(connection.vendor != "sqlite", reason="SQLite has one writer.")


@pytest.mark.parametrize(
    "middleware", [[], ["django.contrib.auth.middleware.LoginRequiredMiddleware"]]
)
@pytest.mark.parametrize(
    ("address", "form", "page", "told"),
    [
        ("overview/", {"action": "pause", "queue": "mail"}, "overview/", "“Pause” was not"),
        ("job/", {"action": "retry"}, "job/?stuck=yes", "“Retry” was not"),
        ("schedule/", {"run_now": "nightly"}, "schedule/?show=paused", "“Run now” was not"),
        ("flag/switch/", {"name": "beta", "on": "1"}, "flag/?q=beta", "change was not saved"),
    ],
)
def test_after_an_expired_login_the_page_says_what_was_not_done(
    client, admin_user, settings, middleware, address, form, page, told
):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, *middleware]
    referrer = {"Referer": f"http://testserver{ROOT}{page}"}
    login = client.post(ROOT + address, form, headers=referrer).url
    assert client.get(login).status_code == 200
    answer = client.post(login, {"username": "admin", "password": "password"}, follow=True)
    assert answer.redirect_chain[-1][0] == ROOT + page
    assert told in answer.text
    assert "login had expired" in answer.text
    assert not Pause.objects.exists()
    assert not flags.is_on("beta")


@pytest.mark.parametrize("referrer", ["", "http://elsewhere.example/admin/porch/flag/?q=x"])
def test_without_a_page_of_its_own_to_go_back_to_it_is_the_list(db, client, referrer):
    answer = client.post(f"{ROOT}flag/switch/", headers={"Referer": referrer})
    assert answer.url == f"/admin/login/?next={ROOT}flag/%3F_expired%3D"


@sqlite_only
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("atomic_requests", [False, True])
def test_while_sqlite_is_locked_pages_open_and_a_press_says_why_it_did_nothing(
    admin_client, monkeypatch, atomic_requests
):
    monkeypatch.setattr(guard, "LOCK_PATIENCE_MS", 10)
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", atomic_requests)
    page = f"{ROOT}job/{rows.running(rows.runner()).pk}/change/"
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as atomic_job:
        atomic_job.execute("BEGIN IMMEDIATE")
        referrer = {"Referer": f"http://testserver{page}"}
        answer = admin_client.post(page, {"action": "cancel"}, headers=referrer, follow=True)
    assert answer.redirect_chain == [(page, 302)]
    assert "“Cancel” was not carried out. Nothing has changed" in answer.text
    assert not Job.objects.get().cancelled
    assert connection.cursor().execute("PRAGMA busy_timeout").fetchone() == (20_000,)


@sqlite_only
def test_a_lock_that_comes_midway_is_reported_and_any_other_error_is_raised(
    admin_client, monkeypatch
):
    cause = sqlite3.OperationalError()

    def fail(queue):
        raise OperationalError from cause

    monkeypatch.setattr(actions, "pause", fail)
    form = {"action": "pause", "queue": "mail"}
    with pytest.raises(OperationalError):
        admin_client.post(f"{ROOT}overview/", form)
    cause.sqlite_errorcode = sqlite3.SQLITE_BUSY
    assert (
        "may not have been finished"
        in admin_client.post(f"{ROOT}overview/", form, follow=True).text
    )
