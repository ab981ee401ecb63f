import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

from porch_django import flags
from porch_django.openfeature import PorchProvider
from tests.flags.conftest import clean_registry, no_timed_refresh  # noqa: F401
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db


@pytest.fixture
def connect():
    def client_of(provider):
        api.set_provider(provider)
        client = api.get_client()
        wait_for(lambda: client.get_provider_status().name == "READY")
        return client

    yield client_of
    api.clear_providers()


def test_the_client_gets_answers_reasons_and_errors(connect):
    client = connect(PorchProvider())
    flags.set("banner", True, actors=[42])
    details = client.get_boolean_details("banner", False, EvaluationContext("42"))
    assert (details.value, details.reason) == (True, "TARGETING_MATCH")
    assert client.get_boolean_value("banner", True) is False
    missing = client.get_boolean_details("unknown", True)
    assert (missing.value, missing.error_code) == (True, ErrorCode.FLAG_NOT_FOUND)
    assert client.get_string_details("banner", "x").error_code == ErrorCode.TYPE_MISMATCH


def test_an_app_can_supply_the_actor(connect, admin_user):
    client = connect(PorchProvider(actor=lambda c: User.objects.get(username=c.targeting_key)))
    flags.segment("staff")(lambda user: user.is_staff)
    flags.set("banner", True, segments=["staff"])
    assert async_to_sync(client.get_boolean_value_async)(
        "banner", False, EvaluationContext("admin")
    )
