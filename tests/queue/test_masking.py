import functools
import gc
import weakref

import pytest
from django.views.decorators.debug import sensitive_variables

from porch_django.jobs import job
from porch_django.models import Job
from porch_django.queue import masked_logs, masking
from porch_django.support import logs
from porch_django.testing import drain


@pytest.mark.parametrize(
    "name",
    [
        *("password", "new_password1", "PASSWD", "api_token", "accessToken", "X-Api-Key"),
        *("apikey", "APIKey", "stripe_key", "auth", "client_secret", "secret_id"),
        *("Authorization", "Set-Cookie", "credentials", "smtp_pass", "otp", "sessionid"),
        *("session_id", "cache_key_secret", "private_key_pem", "card_number", "oauth"),
    ],
)
def test_names_that_say_secret(name):
    assert masking.is_secret(name)


@pytest.mark.parametrize(
    "name",
    [
        *("author_id", "author", "passenger", "shipping", "keyword", "monkey", "key"),
        *("cache_key", "s3_key", "idempotency_key", "token_id", "max_tokens", "tokenizer"),
        *("secretary", "secret_name", "has_password", "compass"),
    ],
)
def test_names_that_do_not(name):
    assert not masking.is_secret(name)


def test_tuples_are_masked_inside():
    value = ({"token": 1}, [("Cookie", 2), ("Accept", 3)])
    assert repr(masking.masked(value)) == (
        "({'token': ********}, [('Cookie', ********), ('Accept', 3)])"
    )


@pytest.mark.parametrize(
    "field",
    [
        ("Authorization", "hunter2"),
        [{"name": "password", "value": "hunter2"}],
        {"Name": "X-Api-Key", "Value": "hunter2"},
    ],
)
def test_a_value_goes_by_the_name_beside_it(field):
    assert repr(masking.masked(field)) == repr(field).replace("'hunter2'", masking.STARS)


def test_sensitive_is_true_or_false():
    with pytest.raises(TypeError, match="sensitive must be True or False"):
        job("x", sensitive=["password"])(lambda password: None)


def test_the_runners_own_errors_are_logged_without_variables(caplog):
    masked_logs.install()
    payload = '{"password": "x"}'
    try:
        raise OSError(len(payload))
    except OSError:
        logs.SafeLogger("porch_django.runner.connections.control").exception("The loop failed.")
    assert caplog.records[0].exc_info[2].tb_frame.f_locals["payload"] is masking.MASK
    assert "OSError: 17" in caplog.text


def test_the_copy_of_an_error_keeps_none_of_its_variables_alive():
    def fail(local):
        raise OSError

    def copied(local):
        try:
            fail(local)
        except OSError as error:
            return masked_logs.copy_of(error, masking.Masked("", "{}"))

    alive = weakref.ref(local := {1})
    copy = copied(local)
    del local
    gc.collect()
    assert copy.__traceback__.tb_next.tb_frame.f_code.co_name == "fail"
    assert alive() is None


def charge(card, amount):
    raise ValueError(f"{card} was declined")


async def acharge(card, amount): ...


async def acharge_unnamed(card, amount): ...


def logged(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    ("handler", "amount"),
    [
        (sensitive_variables("card")(charge), 7),
        (logged(sensitive_variables("card")(logged(charge))), 7),
        (sensitive_variables("card")(acharge), 7),
        (sensitive_variables()(charge), masking.MASK),
        (sensitive_variables()(acharge_unnamed), masking.MASK),
        (sensitive_variables("fields")(lambda **fields: None), masking.MASK),
    ],
)
def test_sensitive_variables_mark_arguments_before_any_call(handler, amount):
    job("charge")(handler)
    shown = masking.Masked("charge", '{"card": "4242-4242", "amount": 7}')
    assert shown.arguments == [("card", masking.MASK), ("amount", amount)]
    assert "4242" not in masking.Masked("charge", '{"card": "4242-42').unreadable


def test_a_sensitive_variable_stays_out_of_the_stored_error(db):
    job("charge")(sensitive_variables("card")(charge)).enqueue("4242-4242", 7)
    drain(raise_errors=False)
    assert "******** was declined" in Job.objects.get().errors
    assert "4242-4242" not in Job.objects.get().errors


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://ann:hunter2@db:5432/x", "postgres://ann:********@db:5432/x"),
        ("redis://:hunter2@db", "redis://:********@db"),
        ("see smtp://a@b.example:hunter2@#?@mail now", "see smtp://a@b.example:********@mail now"),
        ("ftp://ann:1234@files", "ftp://ann:********@files"),
        *((plain, plain) for plain in ("http://h:80/a@b", "http://h:80?to=a@b", "ssh://git@h:22")),
    ],
)
def test_the_password_of_a_url_is_masked_at_any_depth(url, shown):
    assert masking.masked([url, {url: (url,)}]) == [shown, {shown: (shown,)}]
    assert "hunter" not in masking.masked_text(f'{{"url": "{url}'.partition("2@")[0])


def test_the_password_of_a_url_is_kept_out_of_errors_as_typed_and_decoded():
    shown = masking.Masked("sync", '{"url": "postgres://ann:hunter%402@db/x"}')
    assert shown.scrub("ann:hunter%402@db refused hunter@2") == "ann:********@db refused ********"
