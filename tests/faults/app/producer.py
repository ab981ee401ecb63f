"""A web process in miniature: each transaction writes a row and enqueues. Any error ends it."""

import random

from django.db import transaction

from porch_django.db import dialects
from tests.app.models import Note
from tests.faults.app import jobs
from tests.faults.app.journal import record, wait_at


def produce(name, count):
    record("ready", name)
    wait_at("producers")
    choose = random.Random(name)
    for n in range(count):
        with transaction.atomic(dialects.alias()):
            Note.objects.create(text=f"order {name} {n}")
            for key in choose.sample(range(4), 2):
                jobs.merged.enqueue(key)
            jobs.write.using(delay=choose.choice([0, 0.01])).enqueue(f"receipt {name} {n}")
            if n % 5 == 0:
                jobs.two_at_once.enqueue(f"{name} {n}", choose.randrange(4))
