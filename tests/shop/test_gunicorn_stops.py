"""The ways in which gunicorn ends a worker, and the classes of worker that it has."""

import os
import signal
import socket
from contextlib import contextmanager

import pytest

from tests.shop.test_gunicorn import booted
from tests.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.once]

HOOKS = ("-c", "python:porch_django.gunicorn", "--preload")
CHARGED = "SELECT attempts + crashes FROM wf_jobs"


def serve_a_long_job(shop, *args, **options):
    (shop.folder / "hold").touch()
    web = shop.gunicorn(*HOOKS, *args, workers=1, **options)
    shop.request("/?linger")
    web.wait_for_log("Holding a job")
    return web


@contextmanager
def hanging_view(shop, where):
    with socket.create_connection(("127.0.0.1", shop.port)) as client:
        client.sendall(f"GET /?hang={where} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        yield


@pytest.mark.parametrize("where", ["python", "c"])
def test_a_view_that_times_out_costs_a_job_nothing(shop, where):
    web = serve_a_long_job(shop, "--timeout=3")
    with hanging_view(shop, where):
        web.wait_for_log("Holding a job", count=2)
    assert "WORKER TIMEOUT" in web.log
    assert shop.column(CHARGED) == [0]


def test_a_worker_that_dies_by_itself_is_still_a_crash(shop):
    web = serve_a_long_job(shop)
    os.kill(booted(web)[0], signal.SIGKILL)
    web.wait_for_log("Holding a job", count=2)
    assert shop.column("SELECT crashes FROM wf_jobs") == [1]


@pytest.mark.parametrize("worker_class", ["uvicorn_worker.UvicornWorker", "asgi", "gthread"])
def test_a_deploy_is_a_clean_stop(shop, worker_class):
    if worker_class.startswith("uvicorn"):
        pytest.importorskip("uvicorn_worker")
    app = "example_project.wsgi" if worker_class == "gthread" else "tests.shop.probe.asgi"
    web = serve_a_long_job(shop, f"--worker-class={worker_class}", app=app)
    assert web.stop() == 0
    assert shop.column("SELECT state FROM wf_jobs") == ["waiting"]
    assert shop.column(CHARGED) == [0]
    assert shop.column("SELECT pid FROM wf_runners") == []
    assert "Traceback" not in web.log


def test_a_job_that_recycling_keeps_interrupting_is_stuck_and_uncharged(shop):
    web = serve_a_long_job(shop, "--max-requests=2")
    for runs in (2, 3, 4):
        for _ in range(1 if runs == 2 else 2):
            shop.request("/")
        web.wait_for_log("Holding a job", count=runs)
    stuck = shop.run("porch", "stuck")
    assert "Keeps being interrupted: 1 job" in stuck
    assert "runjobs" in stuck
    assert shop.column(CHARGED) == [0]
    (shop.folder / "hold").unlink()
    shop.settle()


def test_a_worker_replaces_a_runner_that_has_lost_a_thread(shop):
    web = shop.gunicorn(*HOOKS, workers=1)
    shop.request("/?break-runner&nap")
    web.wait_for_log("its thread porch-actor has died")
    web.wait_for_log("Runner started", count=2)
    shop.request("/?nap")
    shop.settle()
    assert len(booted(web)) == 1
    assert web.stop() == 0


def test_gevent_workers_refuse_to_run_jobs_and_go_on_serving(shop):
    pytest.importorskip("gevent")
    web = shop.gunicorn(*HOOKS[:2], "--worker-class=gevent", workers=1)
    assert [shop.request("/?nap").status for _ in range(5)] == [200] * 5
    assert "porch runs no jobs in this worker. A runner needs real threads, and gevent" in web.log
    assert shop.column("SELECT state FROM wf_jobs") == ["waiting"] * 5
    assert web.stop() == 0
    assert "Traceback" not in web.log
    shop.run("runjobs", "--once")
    wait_for(lambda: not shop.column("SELECT id FROM wf_jobs"))
