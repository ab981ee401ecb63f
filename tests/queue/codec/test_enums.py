from __future__ import annotations

import enum
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired, Optional, TypedDict, Unpack

import pytest
from django.db import models

from porch_django.jobs import enqueue, job, result
from porch_django.models import Job, KeptResult
from porch_django.testing import drain, enqueued

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tests.app import models as unseen

pytestmark = pytest.mark.django_db

Mode = enum.Enum("Mode", {"DRY": "dry", "LIVE": "live"})
Level = enum.Enum("Level", "LOW HIGH")
Rank = enum.Enum("Rank", "FIRST")
Odd = enum.Enum("Odd", {"PAIR": (1, 2), "DAY": date(2026, 1, 1), "NOTHING": None, "RAW": b"x"})
Access = enum.Flag("Access", "READ WRITE")
Size = models.TextChoices("Size", "SMALL LARGE")


class RunnerConfig(TypedDict):
    mode: Mode
    then: NotRequired[RunnerConfig]
    note: NotRequired[str]


def handler_for(annotation, received=None):
    def function(value):
        received.append(value)
        return value

    if annotation is not None:
        function.__annotations__ = {"value": annotation, "return": annotation}
    return job("kind", keep=True)(function)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Mode, Mode.DRY),
        ("Mode", Mode.DRY),
        ("'Mode'", Mode.DRY),
        (Mode | None, Mode.DRY),
        (Mode, None),
        (Optional["Mode"], Mode.DRY),
        (Mode | str, "other"),
        (Mode | Level, Level.HIGH),
        (Level | bool, True),
        (list[Mode], [Mode.DRY]),
        (Mode | list[Mode], (Mode.DRY,)),
        (tuple[Mode, str], (Mode.DRY, "dry")),
        (tuple[Mode, ...], (Mode.DRY, Mode.LIVE)),
        (dict[Mode, str], {Mode.DRY: "dry"}),
        (dict[Level, list[Mode]], {Level.LOW: [Mode.DRY]}),
        (Annotated[Mode, "why"], Mode.DRY),
        (Literal[Mode.DRY], Mode.DRY),
        (RunnerConfig, {"mode": Mode.DRY, "then": {"mode": Mode.LIVE, "note": "dry"}}),
        ("Sequence[Mode]", [Mode.DRY]),
        ("tuple[Mode, unseen.Note[int] | None]", (Mode.DRY, 1)),
        (list[Access], [Access.READ | Access.WRITE, Access(0)]),
        (list[Odd], [Odd.PAIR, Odd.DAY, Odd.NOTHING]),
        (Size, Size.SMALL),
        (Size, ""),
    ],
    ids=str,
)
def test_a_member_arrives_where_the_annotation_names_its_class(annotation, value):
    received = []
    handler = handler_for(annotation, received)
    ref = handler.enqueue(value)
    assert repr(enqueued(handler)) == repr([{"value": value}])
    drain()
    assert repr(received) == repr([result(ref.result_id).value]) == repr([value])


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (None, Mode.DRY, "Mode.DRY, which would arrive as a str. Annotate"),
        ("Unimported", Mode.DRY, "TYPE_CHECKING"),
        (list[str], [Mode.DRY], "Annotate"),
        (None, {Level.LOW: 1}, "Level.LOW"),
        (None, Access.READ, "Access.READ"),
        (Mode, "dry", "Pass Mode.DRY"),
        (Mode, "DRY", "no Mode"),
        (Level | Rank, Rank.FIRST, "would arrive as Level.LOW"),
        (Odd, Odd.RAW, "Pass its name"),
        (dict[Mode, int], {Mode.DRY: 1, "dry": 2}, "keys of one dict"),
    ],
    ids=str,
)
def test_what_would_arrive_unequal_is_refused(annotation, value, message):
    with pytest.raises((TypeError, ValueError), match=f"'value'.*{message}"):
        handler_for(annotation).enqueue(value)
    assert not Job.objects.exists()


def test_a_member_that_equals_its_value_needs_no_annotation():
    handler = handler_for(None)
    handler.enqueue({Size.SMALL: Size.LARGE})
    assert enqueued(handler) == [{"value": {"SMALL": "LARGE"}}]


def test_a_default_names_the_class_where_there_is_no_annotation():
    ref = job("kind", keep=True)(lambda mode=Mode.LIVE: mode is Mode.DRY).enqueue(Mode.DRY)
    drain()
    assert result(ref.result_id).value is True


def test_keyword_catch_alls_and_async_handlers():
    received = []

    @job
    async def each(note: str, rows: Sequence[unseen.Note] = (), **modes: Mode):
        received.append((note, modes))

    @job
    def planned(**plan: Unpack[RunnerConfig]):
        received.append(plan)

    each.enqueue("dry", first=Mode.DRY)
    drain()
    planned.enqueue(mode=Mode.LIVE)
    drain()
    assert received == [("dry", {"first": Mode.DRY}), {"mode": Mode.LIVE}]


def test_by_name_and_in_a_stored_row_the_value_stands_for_its_member():
    with pytest.raises(TypeError, match=r"pass its \.value"):
        enqueue("kind", {"value": Mode.DRY})
    received = []
    handler_for(Mode, received)
    enqueue("kind", {"value": Mode.DRY})
    enqueue("kind", {"value": "dry"})
    Job.objects.create(kind="kind", payload='{"value":"dry"}')
    drain()
    assert received == [Mode.DRY] * 3


def test_a_member_that_was_removed_is_not_given_as_its_value():
    received = []
    ref = handler_for(Mode, received).enqueue(Mode.DRY)
    drain()
    KeptResult.objects.update(value='"gone"')
    with pytest.raises(ValueError, match="no Mode"):
        result(ref.result_id).value  # noqa: B018
    Job.objects.create(kind="kind", payload='{"value":"gone"}')
    with pytest.raises(ValueError, match="no Mode"):
        drain()
    assert received == [Mode.DRY]
