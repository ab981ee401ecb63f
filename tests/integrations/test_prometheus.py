import asyncio
import itertools
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from django.db import OperationalError
from django.db.backends.signals import connection_created
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from porch_django.db import dialects
from porch_django.integrations.prometheus import PorchCollector
from porch_django.models import Job, Rollup, RunTotal
from porch_django.monitoring import metrics
from porch_django.queue import pruning, rollups
from porch_django.queue.lifecycle import recover
from tests.faults.conftest import site  # noqa: F401
from tests.faults.site import add, beating, numbered
from tests.processes import ROOT
from tests.runner.helpers import settled
from tests.waiting import wait_for


@pytest.fixture(autouse=True)
def no_count_is_reused(monkeypatch):
    monkeypatch.setattr(metrics, "_job_counts", metrics._JobCounts())
    monkeypatch.setattr(metrics, "monotonic", lambda: 0)


def parse(text):
    families = text_string_to_metric_families(text.decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def scrape():
    return parse(generate_latest(PorchCollector()))


def count_runs(tally, **counts):
    tally._counts["mail"] = rollups._Counts(**counts)
    tally.write_some(dialects.current())


def test_it_can_be_registered_before_django_is_set_up():
    code = (
        "from prometheus_client import REGISTRY;"
        "from porch_django.integrations.prometheus import PorchCollector;"
        "REGISTRY.register(PorchCollector())"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_registering_makes_no_query_and_claims_each_name():
    registry = CollectorRegistry(auto_describe=True)
    registry.register(PorchCollector())
    with pytest.raises(ValueError, match="porch_runs_total"):
        registry.register(PorchCollector())


def test_a_scrape_counts_jobs_by_queue_and_state(transactional_db):
    now, queue = dialects.current().now(), 'odd"\\name'
    for columns in [{"due_at": now - 90_000}, {}, {"not_before": now * 2}, {"state": "failed"}]:
        Job.objects.create(kind="mail", payload="{}", queue=queue, **columns)
    RunTotal.objects.create(kind="mail", succeeded=3, failed=1, total_seconds=0.5)
    found = scrape()
    assert 90 <= found.pop(("porch_longest_wait_seconds", queue)) < 300
    assert {key: value for key, value in found.items() if value} == {
        ("porch_jobs", queue, "due"): 2,
        ("porch_jobs", queue, "scheduled"): 1,
        ("porch_jobs", queue, "failed"): 1,
        ("porch_stuck_jobs", "unserved"): 2,
        ("porch_stuck_jobs", "failed"): 1,
        ("porch_runs_total", "mail", "succeeded"): 3,
        ("porch_runs_total", "mail", "failed"): 1,
        ("porch_run_seconds_total", "mail"): 0.5,
    }
    assert found["porch_runners", "live"] == found["porch_stuck_jobs", "overdue"] == 0


def test_the_counters_outlast_pruning(transactional_db):
    db, tally = dialects.current(), rollups.Tally()
    count_runs(tally, succeeded=2, total_seconds=1)
    pruning.prune(db, db.now() + 2 * rollups.KEPT_MS)
    assert not Rollup.objects.exists()
    count_runs(tally, succeeded=1, total_seconds=1)
    found = scrape()
    assert found["porch_runs_total", "mail", "succeeded"] == 3
    assert found["porch_run_seconds_total", "mail"] == 2


def test_a_hard_timeout_counts_as_a_failed_run(transactional_db):
    row = Job.objects.create(kind="mail", payload="{}", state="running", runner_id=7, claim=1)
    recover.release(dialects.current(), 7, [row.pk], recover.Departure(False, [row.pk]))
    assert scrape()["porch_runs_total", "mail", "failed"] == 1


def test_a_write_that_fails_halfway_counts_no_run_twice(transactional_db):
    def refuse_rollups(execute, sql, *rest):
        if "wf_rollups" in sql:
            raise OperationalError
        return execute(sql, *rest)

    db, tally = dialects.current(), rollups.Tally()
    with db.connection.execute_wrapper(refuse_rollups), pytest.raises(OperationalError):
        count_runs(tally, succeeded=2)
    tally.write_some(db)
    assert (RunTotal.objects.get().succeeded, Rollup.objects.get().succeeded) == (2, 2)


def test_a_slow_count_serves_for_a_minute_while_the_counters_stay_fresh(
    transactional_db, monkeypatch
):
    monkeypatch.setattr(metrics, "monotonic", iter([0, 1, 60, 61, 61]).__next__)
    scrape()
    add("mail", ["a"])
    RunTotal.objects.create(kind="mail", succeeded=1)
    found = scrape()
    assert found["porch_stuck_jobs", "unserved"] == 0
    assert found["porch_runs_total", "mail", "succeeded"] == 1
    assert scrape()["porch_stuck_jobs", "unserved"] == 1


def test_a_scrape_from_a_thread_or_a_loop_leaves_no_connection(transactional_db):
    async def in_loop():
        return scrape()

    def note(connection, **kwargs):
        opened.append(connection)

    opened = []
    connection_created.connect(note)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(scrape).result() == asyncio.run(in_loop())
    finally:
        connection_created.disconnect(note)
    assert [wrapper.connection for wrapper in opened] == [None, None]


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("multiprocess", [False, True])
def test_the_manuals_recipe_under_two_gunicorn_workers(site, multiprocess):  # noqa: F811
    manual = (ROOT / "docs/how-to/collect-metrics.md").read_text()
    (site.folder / "recipe.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    env = {
        "DJANGO_SETTINGS_MODULE": "tests.integrations.metrics_settings",
        "FAULTS_FOLDER": site.folder,
        "FAULTS_PORCH": "{}",
        "PROMETHEUS_MULTIPROC_DIR": site.folder if multiprocess else None,
    }
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        site.children.start(
            *(sys.executable, "-m", "gunicorn", "django.core.wsgi:get_wsgi_application()"),
            *(f"--bind=fd://{descriptor}", "--workers=2", "--no-control-socket"),
            f"--pythonpath={site.folder}",
            env=env,
            pass_fds=[descriptor],
        )

    def get(token="only-for-tests"):
        client = HTTPConnection("127.0.0.1", port, timeout=60)
        client.request("GET", "/metrics/porch", headers={"Authorization": f"Bearer {token}"})
        with client.getresponse() as response:
            return response.status, response.headers["Worker"], response.read()

    def from_each_worker():
        bodies = {}

        def both_answered():
            with ThreadPoolExecutor(4) as pool:
                answers = pool.map(get, itertools.repeat("only-for-tests", 4))
                bodies.update({worker: body for _, worker, body in answers})
            return len(bodies) == 2

        wait_for(both_answered, 60)
        return [{k: v for k, v in parse(body).items() if v} for body in bodies.values()]

    assert get("wrong")[0] == 403
    for runs in (5, 10):  # Each runner adds to what the last left.
        add("write_to", numbered(5), alias="default")
        add("write_to", ["fails"], alias="missing")
        runner = site.runner(settings="worker_settings")
        beating(runner)
        settled()
        assert parse(get()[2])["porch_runners", "live"] == 1
        assert runner.stop() == 0
        for found in from_each_worker():
            assert found.pop(("porch_run_seconds_total", "write_to")) > 0
            assert found == {
                ("porch_jobs", "default", "failed"): runs / 5,
                ("porch_stuck_jobs", "failed"): runs / 5,
                ("porch_runs_total", "write_to", "succeeded"): runs,
                ("porch_runs_total", "write_to", "failed"): runs / 5,
            }
