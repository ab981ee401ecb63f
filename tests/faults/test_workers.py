"""A real runner's workers, beside other databases, tenants and caches, and over many failures."""

import shutil
import sys
from contextlib import suppress

import pytest

from porch_django.models import Job
from tests.app.models import Note
from tests.faults.site import add, drained, notes, numbered, only_on
from tests.processes import free_port
from tests.runner.helpers import last_error, settled, sql
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def start(site, *args, **options):
    return site.runner(*args, settings="worker_settings", **options)


@only_on("postgresql", "mysql")
def test_a_silent_alias_holds_up_only_the_jobs_that_use_it(site, new_proxy):
    proxy = new_proxy()
    start(site, env={"FAULTS_SECOND_URL": proxy.url}, THREADS=2)
    # Both threads get a connection to it: each takes one job while the other is held.
    for n in range(2):
        add("hold", [f"held {n}"])
        site.started(f"held {n}")
        if n:
            site.open("held 0")
        add("write_to", [f"before {n}"], alias="second")
        wait_for(Note.objects.filter(text=f"before {n}").exists)
    site.open("held 1")
    drained()

    proxy.stall()
    add("write_to", ["waits"], alias="second")
    wait_for(lambda: proxy.stalled)
    add("mark", ["no database"])
    add("write_to", ["default"], alias="default")
    add("outstay", ["times out"])
    assert "TimeoutError" in last_error()
    site.started("no database")
    wait_for(Note.objects.filter(text="default").exists)
    assert "waits" not in notes()
    proxy.restore()
    wait_for(Note.objects.filter(text="waits").exists)


@pytest.fixture
def schema(site):
    sql("CREATE SCHEMA acme; CREATE TABLE acme.app_note (LIKE app_note INCLUDING ALL)")
    yield "acme"
    sql("DROP SCHEMA acme CASCADE")


@only_on("postgresql")
@pytest.mark.parametrize("async_jobs", [None, 10])
def test_a_tenants_schema_lasts_for_its_job_and_no_longer(site, schema, async_jobs):
    pytest.importorskip("django_tenants")
    for kind in ["as_tenant", "as_tenant_async", "as_tenant_in_own_loop"] * 4:
        add(kind, ["private"], schema=schema)
        add(kind, ["public"])
    start(site, env={"FAULTS_TENANTS": 1}, THREADS=1, ASYNC_JOBS=async_jobs)
    drained()
    assert notes() == {"public": 12}
    assert sql("SELECT text FROM acme.app_note") == [("private",)] * 12


@pytest.fixture
def redis_server(site):
    """A client of a server of the test's own, and its URL."""
    redis = pytest.importorskip("redis")
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    port = free_port()
    site.children.start(
        "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=site.folder
    )

    def answers():
        with suppress(redis.ConnectionError):
            return client.ping()

    with redis.from_url(url := f"redis://127.0.0.1:{port}") as client:
        wait_for(answers)
        yield client, url


@pytest.mark.parametrize("async_jobs", [None, 3])
@pytest.mark.once
def test_connections_to_a_redis_cache_do_not_grow_with_the_jobs(site, redis_server, async_jobs):
    client, url = redis_server
    before = client.info()["total_connections_received"]
    add("cache", numbered(150, "sync"))
    add("cache_async", numbered(150, "async"))
    start(site, env={"FAULTS_REDIS_URL": url}, THREADS=2, ASYNC_JOBS=async_jobs)
    drained()
    assert client.dbsize() == 300
    assert client.info()["total_connections_received"] - before <= 2 + (async_jobs or 0)


@pytest.mark.parametrize("api", ["job", "task"])
@pytest.mark.once
def test_admins_get_one_mail_when_a_job_fails_by_crashing(site, api):
    if api == "job":
        add("die", ["killer"])
    else:
        code = "from tests.faults.worker_app.jobs import die; die.enqueue('killer')"
        assert site.manage("shell", "-v0", "-c", code, settings="worker_settings").wait() == 0

    def subjects():
        mail = "".join(file.read_text() for file in site.folder.glob("mail/*"))
        return [line for line in mail.splitlines() if line.startswith("Subject:")]

    runner = start(site, "--processes", 1, env={"FAULTS_MAIL": 1})
    wait_for(Job.objects.filter(state="failed").exists, 60)
    wait_for(subjects)
    runner.stop()
    (subject,) = subjects()
    assert "die" in subject


@only_on("postgresql")  # The database makes no difference, and once is slow enough.
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_large_failures_leave_the_runner_as_it_was(site):
    def measure(name):
        settled()
        add("measure", [name])
        megabytes, descriptors = wait_for(lambda: site.values(name))[0]
        ((sessions,),) = sql(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_catalog"
        )
        return megabytes, descriptors, sessions

    start(site, THREADS=2)
    add("plain_write", numbered(10), seconds=0.02)
    idle = measure("idle")
    add("fail_large", numbered(1000))
    wait_for(lambda: Job.objects.filter(state="failed").count() == 1000, 90)
    assert "30000000" in last_error()
    megabytes, descriptors, sessions = after = measure("after")
    print(idle, after)
    assert megabytes < idle[0] + 2 * 30 + 20  # malloc may keep one freed block for each thread.
    assert descriptors <= idle[1]
    assert sessions <= idle[2]
