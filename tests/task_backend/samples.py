"""Tasks, which Django wants at the top level of a module."""

import asyncio
import threading

import django
from django.test import override_settings

from porch_django.jobs import GiveUp, Snooze
from tests.app.models import Note
from tests.task_backend.api import TASKS, tasks

RETURNS = {"set": {1}, "nan": float("nan"), "huge": "x" * 2**21, "loose": {1: (b"a", 2)}}
sleeping = threading.Event()

with override_settings(TASKS=TASKS):

    @tasks.task
    def echo(*args, **kwargs):
        return [args, kwargs]

    @tasks.task
    def note(text):
        Note.objects.create(text=text)

    @tasks.task
    async def anote(text):
        return (await Note.objects.acreate(text=text)).text

    @tasks.task
    def fail():
        raise ValueError("no luck")

    @tasks.task
    async def afail():
        raise ValueError("no luck")

    @tasks.task
    async def sleep():
        sleeping.set()
        await asyncio.sleep(600)

    @tasks.task
    def give(name):
        return RETURNS[name]

    @tasks.task
    def steer(how):
        raise {"snooze": Snooze(60), "give up": GiveUp("hopeless")}[how]

    @tasks.task(takes_context=True)
    def succeed_on(context, attempt):
        if context.attempt < attempt:
            raise ValueError(f"attempt {context.attempt}")
        stored = succeed_on.get_result(context.task_result.id)
        return [context.attempt, context.task_result.status, stored.status]

    @tasks.task
    def größe_大():
        return "ran"

    @tasks.task(backend="immediate")
    def elsewhere():
        return "ran"

    if django.VERSION[:2] != (6, 0):

        @tasks.task(max_attempts=3)
        def fail_thrice():
            raise ValueError("no luck")


def plain():
    Note.objects.create(text="a plain function ran")
