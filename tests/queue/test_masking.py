import gc
import weakref

import pytest

from porch_django.jobs import job
from porch_django.queue import masked_logs, masking
from porch_django.support import logs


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
