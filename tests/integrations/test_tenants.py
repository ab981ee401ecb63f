"""Jobs, flags and caches under the real django-tenants."""

from collections import Counter

import pytest

from porch_django.models import Job
from tests.faults.conftest import site  # noqa: F401
from tests.faults.site import drained, only_on
from tests.runner.helpers import settled, sql

pytestmark = [pytest.mark.slow, only_on("postgresql")]

TENANTS = ["acme", "Bolt-2"]
SCHEMAS = [*TENANTS, "public"]
WRITES = 9 * 3 + 1  # Each writer from each of three views, and the unique job once.


class Project:
    def __init__(self, site):  # noqa: F811
        self.site = site

    def manage(self, *args, env=None, **porch):
        settings = {"DJANGO_SETTINGS_MODULE": "tests.integrations.tenant_site.settings"}
        return self.site.manage(*args, env={**settings, **(env or {})}, **porch)

    def run(self, step, **porch):
        code = f"from tests.integrations.tenant_site import steps; steps.{step}()"
        assert self.manage("shell", "-v0", "-c", code, **porch).wait() == 0

    def runner(self, **options):
        return self.manage("runjobs", "--processes", 0, THREADS=1, **options)


@pytest.fixture
def project(site):  # noqa: F811
    pytest.importorskip("django_tenants")
    sql("CREATE TABLE tenant_site_client (id int, schema_name text)")
    sql("CREATE TABLE tenant_site_domain (id int, domain text, is_primary bool, tenant_id int)")
    for pk, name in enumerate(TENANTS, 1):
        sql(f"INSERT INTO tenant_site_client VALUES ({pk}, '{name}')")
        sql(f"INSERT INTO tenant_site_domain VALUES ({pk}, '{name.lower()}', true, {pk})")
        sql(f'CREATE SCHEMA "{name}"')
        for table in ["app_note", "auth_user"]:
            sql(f'CREATE TABLE "{name}".{table} (LIKE {table} INCLUDING ALL)')
    yield Project(site)
    for child in site.children.started:
        child.close()
    sql('DROP SCHEMA IF EXISTS acme, "Bolt-2" CASCADE')
    sql("DROP TABLE tenant_site_client, tenant_site_domain")


def notes(schema):
    return Counter(text for (text,) in sql(f'SELECT text FROM "{schema}".app_note'))


def assert_each_kept_to_its_schema(project):
    assert list(Job.objects.exclude(kind="failing").values_list("kind", "errors")) == []
    assert [notes(name) for name in SCHEMAS] == [{name: WRITES} for name in SCHEMAS]
    signals = Counter(map(tuple, project.site.values("signal")))
    # Two for each run. Each parent has a child, and one job fails.
    assert signals == {(name, name): 2 * (WRITES + 3 + 1) for name in SCHEMAS}


@pytest.mark.parametrize("async_jobs", [None, 10])
def test_jobs_and_tasks_on_one_thread_write_only_to_their_own_schema(project, async_jobs):
    project.run("visit")
    project.runner(ASYNC_JOBS=async_jobs, env={"LIMIT_SET_CALLS": async_jobs})
    settled()
    assert_each_kept_to_its_schema(project)


def test_drain_runs_each_job_in_its_schema_and_returns_to_the_callers(project):
    project.run("visit_and_drain")
    assert_each_kept_to_its_schema(project)


@pytest.mark.parametrize("limit_set_calls", [None, 1])
def test_waiting_async_jobs_of_many_tenants_share_one_thread(project, limit_set_calls):
    project.run("gather")
    project.runner(ASYNC_JOBS=10, env={"LIMIT_SET_CALLS": limit_set_calls})
    drained()
    assert [notes(name) for name in SCHEMAS] == [{name: 4} for name in SCHEMAS]


@pytest.mark.parametrize("async_jobs", [None, 10])
def test_a_job_whose_tenant_is_gone_fails_and_runs_nowhere(project, async_jobs):
    project.run("visit")
    sql("DELETE FROM tenant_site_client WHERE schema_name = 'acme'")
    sql('DROP SCHEMA "Bolt-2" CASCADE')
    project.runner(ASYNC_JOBS=async_jobs)
    settled()
    assert (notes("acme"), notes("public")) == ({}, {"public": WRITES})
    for name in TENANTS:
        gone = Job.objects.filter(errors__contains=f"The tenant '{name}' is gone", attempts=1)
        assert gone.count() == WRITES + 1


def test_no_middleware_can_send_a_job_to_another_schema(project):
    middleware = ["tests.integrations.tenant_site.steps.OwnScope"]
    project.run("set_another_scope", JOB_MIDDLEWARE=middleware)
    assert not Job.objects.exists()


def test_the_admin_is_only_in_the_public_schema(project):
    project.run("check_admin")


def test_a_tenant_reaches_only_its_own_jobs_results_and_batches(project):
    project.run("check_reach")


def test_flags_tell_tenants_apart_in_sync_and_async_code(project):
    project.run("check_flags")


def test_the_key_function_keeps_tenants_entries_apart_in_views_and_jobs(project):
    project.run("check_caches")
    project.runner(ASYNC_JOBS=10)
    drained()


@pytest.mark.parametrize("mistake", ["PER_TENANT", "NOT_SHARED"])
def test_porch_must_be_a_shared_app_only(project, mistake):
    check = project.manage("check", env={mistake: "porch_django"})
    assert check.wait() == 1
    assert "porch.E008" in check.log
