import functools
import sys
from types import ModuleType
from unittest import mock

import pytest
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from porch_django.jobs import enqueue, job, result
from porch_django.testing import drain, enqueued

pytestmark = pytest.mark.django_db


def wrapped(wrapper):
    def ship(client, order_id, note=""):
        return [client, order_id, note]

    return functools.wraps(ship)(wrapper(ship))


def supplies_first(f):
    return lambda *args, **kwargs: f("client", *args, **kwargs)


def supplies_by_name(f):
    return lambda **kwargs: f(client="client", **kwargs)


def consumes_by_name(f):
    return lambda *args, **kwargs: [kwargs.pop("tenant"), f(*args, **kwargs)]


def consumes_first(f):
    return lambda tenant, *args, **kwargs: [tenant, f(*args, **kwargs)]


def names_its_own(f):
    return lambda number: f("client", number)


def passes_on(f):
    return lambda *args, **kwargs: f(*args, **kwargs)


@pytest.mark.parametrize(
    ("wrapper", "args", "kwargs"),
    [
        (supplies_first, (), {"order_id": 7}),
        (supplies_first, (7,), {}),
        (supplies_first, (7, "gift"), {}),
        (supplies_by_name, (), {"order_id": 7}),
        (consumes_by_name, ("a", 7), {"tenant": "t"}),
        (consumes_first, ("t", "a"), {"order_id": 7}),
        (names_its_own, (7,), {}),
    ],
)
def test_what_can_be_called_can_be_enqueued(wrapper, args, kwargs):
    handler = job("ship", keep=True)(wrapped(wrapper))
    ref = handler.enqueue(*args, **kwargs)
    drain()
    assert result(ref.result_id).value == handler(*args, **kwargs)


@pytest.mark.parametrize("wrapper", [names_its_own, transaction.atomic])
def test_arguments_are_checked_where_the_wrapper_shows_what_it_takes(wrapper):
    def ship(number): ...

    with pytest.raises(TypeError, match="missing 'number'; unexpected 'nubmer'"):
        job("ship")(functools.wraps(ship)(wrapper(ship))).enqueue(nubmer=1)


@pytest.mark.parametrize("unique", [True, "{client}{order_id}"])
def test_a_wrapped_call_has_one_key_by_position_and_by_name(unique):
    handler = job("ship", unique=unique)(wrapped(passes_on))
    handler.enqueue("a", 7)
    handler.enqueue(client="a", order_id=7)
    assert enqueued(handler) == [{"client": "a", "order_id": 7}] * 2
    assert drain() == 1


@pytest.mark.parametrize("args", [(), (7,), (7, "gift")])
def test_a_key_is_never_made_from_a_guess(args):
    with pytest.raises(TypeError, match=r"'order_id'.*by name"):
        job("ship", unique="{order_id}")(wrapped(supplies_first)).enqueue(*args)


class Counted:
    def __init__(self, function):
        self.function = function

    def __call__(self):
        return self.function()


@pytest.fixture
def load(monkeypatch):
    def load(*decorators):
        module = ModuleType("shop_jobs")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        vars(module).update(job=job, transaction=transaction, bare=passes_on, Counted=Counted)
        exec("\n".join([*decorators, "def ship(): pass"]), vars(module))
        return module

    return load


@pytest.mark.parametrize("above", ["@transaction.atomic", "@bare", "@Counted"])
def test_a_decorator_above_job_stops_start_up_and_is_not_skipped_by_a_runner(load, above):
    load(above, "@job('ship')")
    with pytest.raises(ImproperlyConfigured, match=r"shop_jobs\.ship .* Put @job on top"):
        apps.get_app_config("porch").ready()
    enqueue("ship")
    with pytest.raises(ImproperlyConfigured, match="Put @job on top"):
        drain()


def test_a_mock_a_copy_or_a_second_kind_is_no_decorator(load):
    module = load("@job('ship')", "@job('send')", "@transaction.atomic")
    module.ship.enqueue()
    with mock.patch.object(module, "ship", wraps=module.ship):
        assert drain() == 1
    module.ship = module.ship.using(priority=1)
    apps.get_app_config("porch").ready()
    enqueue("send")
    assert drain() == 1
