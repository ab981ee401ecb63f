"""Handlers with steps. A runner finds them through `IMPORTS`."""

import time

from porch_django import steps
from porch_django.jobs import job
from tests.app.models import Note
from tests.faults.app.journal import record


def write(text):
    Note.objects.create(text=text)
    time.sleep(0.002)


@job("part", atomic=True, max_attempts=1)
def part(name):
    write(name)


@job("workflow", max_attempts=1)
def workflow(name):
    for n in range(4):
        steps.atomic(f"write {n}", write, f"{name} {n}")
    steps.batch("parts", [part.prepare(f"{name} {n}") for n in range(4, 6)])
    steps.sleep("nap", 0.05)
    steps.atomic("last", write, f"{name} 6")


@job("async_workflow", max_attempts=1)
async def async_workflow(name):
    for n in range(4):
        await steps.aatomic(f"write {n}", write, f"{name} {n}")
    await steps.abatch("parts", [part.prepare(f"{name} {n}") for n in range(4, 6)])
    await steps.asleep("nap", 0.05)
    await steps.aatomic("last", write, f"{name} 6")


@job("walk", max_attempts=1)
def walk(name, slow_from):
    for n, note in enumerate(steps.each("notes", Note.objects.all())):
        record("item", note.text)
        if n >= slow_from:
            time.sleep(0.01)
