import pytest
from django.contrib.auth.models import User
from django.db import connection

from porch_django import flags
from porch_django.models import Flag
from tests.flags.helpers import LIST, edit, form_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def admin_user():
    """With a fixed key, since a rollback leaves the next one wherever earlier tests put it."""
    return User.objects.create_superuser("admin", pk=1)


@pytest.fixture
def people():
    names = {102: "ada", 103: "Zoë", 104: "o'brien"}
    User.objects.bulk_create(
        User(pk=pk, username=name, email=f"{pk}@example.com") for pk, name in names.items()
    )


def submit(client, typed):
    url, data = form_of(client, "banner")
    return client.post(url, data | {"on": "on", "actors": typed}, follow=True)


@pytest.mark.parametrize(
    "typed",
    [
        "[102, 103, 104]",
        "'102','103','104'",
        '("102", "103", "104",)',
        "<QuerySet [(102,), (103,), (104,)]>",
        "\ufeff“102”\t103;\r\n104\u200b",
        "ada, zoë, 'O'Brien'",
        "102@example.com 103@EXAMPLE.com auth.user:104",
    ],
)
def test_a_list_of_users_is_read_as_meant(admin_client, people, typed):
    assert "No user has" not in submit(admin_client, typed).text
    listed = [user.pk for user in User.objects.order_by("pk") if flags.is_on("banner", user)]
    assert listed == [102, 103, 104]
    assert len(Flag.objects.get().actors) == 3


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("102@example.com", "any of 2 users"),
        ("103", "auth.user:103 (Zoë), auth.user:106 (103)"),
        ("nobody@example.com", "write id:nobody@example.com"),
        ("ada king <104@example.com>", "no name before it"),
    ],
)
def test_a_word_that_names_several_users_or_a_missing_address_is_refused(
    admin_client, people, typed, words
):
    User.objects.create(pk=106, username="103", email="102@example.com")
    assert words in submit(admin_client, typed).context["form"].errors["actors"][0]
    assert not Flag.objects.exists()


@pytest.mark.skipif(connection.vendor == "mysql", reason="Its usernames can't differ by case alone")
def test_of_names_that_differ_by_case_only_the_exact_one_is_taken(admin_client, people):
    User.objects.create(pk=105, username="Ada")
    assert "any of 2 users" in submit(admin_client, "ADA").text
    submit(admin_client, "Ada")
    assert Flag.objects.get().actors == [{"model": "auth.user", "id": "105"}]


def test_other_ids_are_kept_and_those_that_may_be_typos_are_pointed_out(admin_client, people):
    page = submit(admin_client, f"acme {'9' * 30} id:ada id:ops@example.com 102").text
    assert f"No user has the id or name acme, {'9' * 30}." in page
    edit(admin_client, "banner", actors=form_of(admin_client, "banner")[1]["actors"] + " 103")
    assert Flag.objects.get().actors == ["acme", "9" * 30, "ada", "ops@example.com", "102", "103"]


def test_a_long_list_takes_few_queries(admin_client, django_assert_max_num_queries):
    User.objects.bulk_create(User(pk=1000 + n, username=f"u{n}") for n in range(600))
    url, data = form_of(admin_client, "banner")
    with django_assert_max_num_queries(60):
        admin_client.post(url, data | {"actors": " ".join(f"U{n}" for n in range(600))})
        assert "u599 (auth.user:" in admin_client.get(f"{LIST}detail/?name=banner").text


def test_a_list_that_a_link_filled_in_is_kept(admin_client):
    url, data = form_of(admin_client, "banner&actors=1")
    admin_client.post(url, data | {"on": "on"})
    assert flags.is_on("banner", 1) and not flags.is_on("banner", 2)
