import pytest

from porch_django.db import dialects
from porch_django.jobs import Concurrency, job
from porch_django.models import Job
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle.claim import Dispatcher
from tests.queue.helpers import execute

pytestmark = pytest.mark.django_db
TEXT = "é" * 25_000 + "x" * 50_000


@pytest.mark.parametrize("kinds", [1, 2])
@pytest.mark.parametrize(
    "options", [{}, {"concurrency": Concurrency(99, key="{n}")}], ids=["plain", "limited"]
)
def test_a_claim_stops_at_the_payload_that_fills_its_room(kinds, options):
    ran = []
    handlers = [
        job(f"k{k}", **options)(lambda n, text: ran.append((n, text))) for k in range(kinds)
    ]
    for n in range(12):
        handlers[n // 6 % kinds].enqueue(n, TEXT)
    size = len(Job.objects.first().payload.encode())
    db, dispatcher = dialects.current(), Dispatcher(1)
    dispatcher.poll(db)
    for batch in range(1, 5):
        claims = dispatcher.claim(db, Capacity(500, 500, bytes=size * 5 // 2))
        assert Job.objects.filter(state="running").count() == 3 * batch
        for held in claims:
            execute(held)
    assert ran == [(n, TEXT) for n in range(12)]


def test_once_a_kind_is_known_to_be_large_no_job_is_claimed_in_vain():
    job("work")(lambda text: None).enqueue_many([{"text": TEXT}] * 9)
    db, dispatcher = dialects.current(), Dispatcher(1)
    dispatcher.poll(db)
    dispatcher.claim(db, Capacity(1))
    assert len(dispatcher.claim(db, Capacity(500, 500, bytes=1))) == 1
    assert Job.objects.filter(started_at=None).count() == 7
