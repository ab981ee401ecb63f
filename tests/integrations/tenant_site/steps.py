"""What the tests have a process of this project do."""

import asyncio

import pytest
from asgiref.sync import async_to_sync
from django import test
from django.contrib.auth.models import User
from django.core.cache import caches
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django_tenants.utils import schema_context

from porch_django import flags, testing
from porch_django.celery.result import AsyncResult
from porch_django.jobs import Batch, aretry, discard, result, retry
from porch_django.models import Flag, Job
from tests.integrations.tenant_site import jobs
from tests.integrations.tenant_site.models import Client

SCHEMAS = ["acme", "Bolt-2", "public"]


def get(path, name, asgi):
    headers = {"host": name.lower()}
    if asgi:
        request = test.AsyncClient().request(
            method="GET",
            path=path,
            query_string=f"name={name}",
            headers=[(b"host", name.lower().encode())],
        )
        return asyncio.run(request)
    return test.Client().get(path, {"name": name}, headers=headers)


def visit():
    for path, asgi in [("/sync", False), ("/async", False), ("/async", True)]:
        for name in SCHEMAS:
            assert get(path, name, asgi).status_code == 200
    for name in SCHEMAS:
        with schema_context(name):
            jobs.failing.enqueue(name=name)


def visit_and_drain():
    visit()
    with schema_context("acme"):
        testing.drain(raise_errors=False)
        assert connection.schema_name == "acme"


def gather():
    for name in SCHEMAS:
        with schema_context(name):
            jobs.meet.enqueue_many([{"name": name, "party": 6}] * 2)


class OwnScope:
    def enqueue(self, kind, meta):
        meta["scope"] = "acme"


def set_another_scope():
    with pytest.raises(ImproperlyConfigured, match="use another key"):
        jobs.unique.enqueue()


def check_flags():
    for name in SCHEMAS:
        with schema_context(name):
            User.objects.create(pk=1, username=name)
    with schema_context("acme"):
        flags.set("listed", True, actors=[User.objects.get()])
        flags.set("shared", True, actors=[Client(pk=1)])
    assert Flag.objects.get(name="listed").actors == [
        {"model": "auth.user", "id": "1", "schema": "acme"}
    ]
    Flag.objects.create(name="no-schema", on=1, actors=[{"model": "auth.user", "id": "1"}])
    flags.set("listed", True, actors=Flag.objects.get(name="listed").state.actors)
    for segment in ["queries", "reads"]:
        flags.set(segment, True, segments=[segment])
    for name in SCHEMAS:
        with schema_context(name):
            assert flags.is_on("listed", User.objects.get()) is (name == "acme")
            assert flags.is_on("listed", 1) is (name == "acme")
            assert flags.is_on("no-schema", User.objects.get())
            assert flags.is_on("shared", Client(pk=1))
        for asgi in [False, True]:
            assert get("/flags", name, asgi).json() == [name, [name == "acme"] * 6]


def check_caches():
    for name in SCHEMAS:
        with schema_context(name):
            User.objects.create(username=name)
            for cache in caches.all():
                assert cache.add("name", name)
            jobs.read_caches.enqueue(name=name)
    for asgi in [True, False]:
        for name in SCHEMAS:
            assert get("/caches", name, asgi).json() == [name] * 6


def check_admin():
    with schema_context("Bolt-2"):
        ref = jobs.kept.enqueue()
    pages = ["", "overview/", "job/", "keptresult/", "batch/", "schedule/", "flag/", "flag/add/"]
    job_page = f"job/{ref.id}/change/"
    for name, status in [("acme", 404), ("public", 200)]:
        client = test.Client(headers={"host": name})
        with schema_context(name):
            client.force_login(User.objects.create_superuser(name))
        assert ("/admin/porch/job/" in client.get("/admin/").text) is (name == "public")
        for page in [*pages, job_page]:
            assert client.get(f"/admin/porch/{page}").status_code == status, page
        client.post("/admin/porch/flag/add/", {"name": name})
    assert [*Flag.objects.values_list("name", flat=True)] == ["public"]


def check_reach():
    ended = {}
    for owner in SCHEMAS:
        with schema_context(owner):
            ended[owner] = jobs.kept.enqueue()
    testing.drain()
    for owner in SCHEMAS:
        for caller in SCHEMAS:
            with schema_context(owner):
                ref, revoked = jobs.kept.enqueue(), jobs.kept.enqueue()
                task, batch = jobs.task.enqueue(owner), Batch.create("all", [jobs.kept.prepare()])
            with schema_context(caller):
                AsyncResult(revoked.result_id).revoke()
                reached = [
                    not Job.objects.filter(pk=revoked.id).exists(),
                    AsyncResult(ended[owner].result_id).ready(),
                    finds_task(task.id),
                    result(ended[owner]) is not None,
                    result(ref) is not None,
                    Batch.get(batch.id) is not None,
                    retry(ref.result_id),
                    async_to_sync(aretry)(ref),
                    discard(ref.id),
                ]
            assert reached == [caller in (owner, "public")] * 9, (owner, caller, reached)


def finds_task(result_id):
    try:
        return bool(jobs.task.get_result(result_id))
    except jobs.tasks.exceptions.TaskResultDoesNotExist:
        return False
