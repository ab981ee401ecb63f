"""Django's report of an enqueue that raised shows no argument."""

from enum import Enum

import pytest
from asgiref.sync import async_to_sync
from django.db import DatabaseError
from django.views.debug import ExceptionReporter

from porch_django.db import dialects
from porch_django.jobs import enqueue, job

pytestmark = pytest.mark.django_db

SECRET = "hunter2-zq"


class Mode(Enum):
    DRY = "dry"


def log_in(password, modes: list[Mode]): ...


async def later(handler, modes):
    await handler.aenqueue(SECRET, modes)


WAYS = {
    "enqueue": lambda handler, modes: handler.enqueue(SECRET, modes),
    "aenqueue": async_to_sync(later),
    "enqueue_many": lambda handler, modes: handler.enqueue_many(
        [{"password": SECRET, "modes": []}, {"password": SECRET, "modes": modes}]
    ),
    "by name": lambda handler, modes: enqueue(handler.kind, {"password": SECRET, "modes": modes}),
}


def variables(raised, *, of=""):
    frames = ExceptionReporter(None, raised.type, raised.value, raised.tb).get_traceback_frames()
    return repr([list(frame["vars"]) for frame in frames if of in frame["filename"]])


@pytest.mark.parametrize("way", WAYS)
def test_when_an_argument_is_refused(way):
    with pytest.raises(ValueError, match="the value of no Mode") as raised:
        WAYS[way](job("log_in")(log_in), [SECRET])
    assert SECRET not in variables(raised, of="/porch_django/")


@pytest.mark.parametrize("way", WAYS)
def test_when_the_insert_fails(way, monkeypatch):
    def fail(*args):
        raise DatabaseError("gone")

    for method in ("insert", "insert_many"):
        monkeypatch.setattr(type(dialects.current()), method, fail)
    with pytest.raises(DatabaseError, match="gone") as raised:
        WAYS[way](job("log_in")(log_in), [])
    assert SECRET not in variables(raised)
