import weakref

import pytest
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.db.models import Count

from porch_django import steps
from porch_django.jobs import current
from porch_django.models import Job, Step
from porch_django.queue.attempts import current_attempt
from porch_django.queue.steps import loops, sources
from porch_django.testing import drain
from tests.app.models import Note
from tests.queue.steps.helpers import drain_for, enqueue, fails_at_once, notes, write

pytestmark = pytest.mark.django_db

ROWS = Note.objects.all()
TEXTS = [*"abcde"]


@pytest.fixture(autouse=True)
def rows(db, monkeypatch):
    monkeypatch.setattr(sources, "_PAGE", 2)
    for text in TEXTS:
        write(text)


@pytest.mark.parametrize(
    ("items", "text_of"),
    [
        (ROWS, str),
        (Note.objects, str),
        (ROWS.order_by("id"), str),
        (ROWS.values(), lambda row: row["text"]),
        (ROWS.values("text", "pk"), lambda row: row["text"]),
        (ROWS.values_list("text", "id"), lambda row: row[0]),
        (ROWS.values_list(named=True), lambda row: row.text),
        (ROWS.values_list("pk", flat=True), lambda pk: Note.objects.get(pk=pk).text),
        (TEXTS, str),
        (range(5), TEXTS.__getitem__),
    ],
    ids=lambda value: type(value).__name__,
)
def test_it_goes_on_from_the_item_that_failed(items, text_of):
    seen = []

    def handler():
        for item in steps.each("rows", items):
            seen.append(text_of(item))
            if seen == [*"abcd"]:
                raise OSError
        if current().attempt == 2:
            raise OSError

    enqueue(handler)
    assert drain_for(hours=1) == 3
    assert seen == [*"abcdde"]
    assert not Job.objects.exists()


@pytest.mark.parametrize("page", [2, 5, 500])
def test_no_row_of_a_join_is_lost_at_a_pages_end_or_in_a_failure(monkeypatch, page):
    monkeypatch.setattr(sources, "_PAGE", page)
    joined, seen = ContentType.objects.values_list("pk", "permission__codename"), []

    def handler():
        for row in steps.each("rows", joined):
            seen.append(row)
            if len(seen) in (2, 8):
                raise OSError

    enqueue(handler)
    assert drain_for(hours=1) == 3
    assert set(seen) == set(joined)
    assert len(seen) <= len(joined) + 2 + 4  # A failure repeats the rows of the key in hand.


def test_it_holds_no_more_than_a_page_of_rows():
    Note.objects.bulk_create(Note(text="more") for _ in range(20))
    rows, alive = [], []

    def handler():
        for row in steps.each("rows", ROWS):
            rows.append(weakref.ref(row))
            alive.append(sum(ref() is not None for ref in rows))

    enqueue(handler)
    drain()
    assert len(alive) == 25
    assert max(alive) <= sources._PAGE


def test_the_async_form():
    seen = []

    async def handler():
        async for note in steps.aeach("rows", ROWS):
            seen.append(note.text)
            if seen == [*"abc"]:
                raise OSError

    enqueue(handler)
    drain_for(hours=1)
    assert seen == [*"abccde"]


def test_a_models_default_ordering_gives_way():
    found = [row.pk for row in steps.each("rows", Permission.objects.all())]
    assert found == sorted(Permission.objects.values_list("pk", flat=True))


def test_it_stores_its_place_as_time_passes_and_reports_progress(monkeypatch):
    seen = []

    def handler():
        for n in steps.each("numbers", range(4)):
            stored = Step.objects.values_list("value", flat=True).first()
            seen.append((current_attempt.get().progress, stored and stored[:2]))
            monkeypatch.setattr(loops.time, "monotonic", lambda n=n: began + 0.6 * (n + 1))

    began = loops.time.monotonic()
    monkeypatch.setattr(loops.time, "monotonic", lambda: began)
    enqueue(handler)
    drain()
    assert seen == [((0, 4), None), ((1, 4), None), ((2, 4), "[2"), ((3, 4), "[2")]


def test_a_stopping_runner_gets_it_back_at_the_next_item_for_nothing():
    seen = []

    def handler():
        try:
            for note in steps.each("rows", ROWS):
                seen.append((note.text, current().attempt, current_attempt.get().progress))
                current_attempt.get().wanted_back = note.text == "b"
        except Exception:
            seen.append("caught")

    enqueue(handler, max_attempts=1)
    assert drain_for(seconds=1) == 2
    assert seen == [(text, 1, (n, 5)) for n, text in enumerate(TEXTS)]


def test_a_loop_may_delete_its_rows_and_add_others():
    def handler():
        for note in steps.each("rows", ROWS):
            write(note.text.upper())
            note.delete()

    enqueue(handler)
    drain()
    assert notes() == [*"ABCDE"]


def test_a_list_of_rows_is_the_same_though_the_loop_has_changed_them():
    def handler():
        for note in steps.each("rows", [*ROWS.order_by("pk")]):
            if note.text == "c" and current().attempt == 1:
                raise OSError
            note.text += "!"
            note.save()

    enqueue(handler)
    drain_for(hours=1)
    assert notes() == [f"{text}!" for text in TEXTS]


def test_a_sequence_that_differs_on_resuming_fails_the_job():
    seen = []

    def handler():
        for text in steps.each("texts", TEXTS if current().attempt == 1 else TEXTS[::-1]):
            seen.append(text)
            if text == "b":
                raise OSError

    enqueue(handler)
    assert drain_for(hours=1) == 2
    assert seen == [*"ab"]
    assert "Pass a queryset, or fix the list in a step" in Job.objects.get(state="failed").errors


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        (ROWS[:2], "sliced"),
        (ROWS.union(ROWS), "combined"),
        (ROWS.order_by("text"), "own ordering"),
        (ROWS.order_by("-pk"), "own ordering"),
        (ROWS.order_by("pk").reverse(), "own ordering"),
        (ROWS.values("text"), "no primary key"),
        (ROWS.values("text").annotate(Count("pk")), "no primary key"),
        ({1, 2}, "in a set"),
        (iter([1]), "Pass a queryset or a list"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_has_no_place_to_go_on_from_is_refused(items, reason):
    def handler():
        next(steps.each("rows", items))

    fails_at_once(handler, reason)
    with pytest.raises(ValueError, match=reason):
        handler()


@pytest.mark.parametrize("read", [list, sorted, lambda items: [*items], ",".join])
def test_reading_every_item_at_once_is_refused_before_any_is_done(read):
    def handler():
        read(steps.each("rows", TEXTS))

    fails_at_once(handler, "Do the work inside")
    assert not Step.objects.exists()
    with pytest.raises(ValueError, match="can't be read all at once"):
        handler()
