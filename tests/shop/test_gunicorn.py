"""Runners inside gunicorn's workers, as workers come and go."""

import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.processes import is_running
from tests.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.once]


@pytest.fixture(params=["python:porch_django.gunicorn", "tests/shop/probe/gunicorn_conf.py"])
def serve(request, shop):
    return lambda *args, **options: shop.gunicorn("-c", request.param, *args, **options)


def booted(web):
    return [int(pid) for pid in re.findall(r"Booting worker with pid: (\d+)", web.log)]


def wait_for_runners(shop, web, generation):
    """Until the latest two workers have a runner each, and no other process has one."""
    wait_for(lambda: len(booted(web)) == 2 * generation)
    workers = sorted(booted(web)[-2:])
    wait_for(lambda: shop.column("SELECT pid FROM wf_runners ORDER BY pid") == workers)
    return workers


def open_files(pid):
    found = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(str(descriptor.readlink()))
    return found


def assert_nothing_shared(master, workers, run_dir):
    assert not [f for f in open_files(master) if re.search(r"\.(lock|stamp|sqlite3)", f)]
    assert len(list(Path(f"/proc/{master}/task").iterdir())) == 1
    locks = [[f for f in open_files(pid) if f.endswith(".lock")] for pid in workers]
    assert [len(each) for each in locks] == [1, 1]
    assert locks[0] != locks[1]
    wait_for(lambda: len(list(run_dir.glob("*.sock"))) == 2)


@pytest.mark.parametrize("args", [(), ("--preload",)], ids=["plain", "preload"])
def test_each_worker_has_one_runner_before_and_after_a_reload(shop, serve, run_dir, args):
    web = serve(*args)
    for generation in (1, 2):
        workers = wait_for_runners(shop, web, generation)
        shop.order()
        shop.settle()
        if Path("/proc/self/fd").exists():
            assert_nothing_shared(web.pid, workers, run_dir)
        web.signal(signal.SIGHUP if generation == 1 else signal.SIGTERM)
    assert web.wait() == 0
    assert shop.receipts() == [1, 2]
    assert shop.column("SELECT pid FROM wf_runners") == []
    assert not any(map(is_running, booted(web)))
    assert "Traceback" not in web.log


def test_recycled_workers_lose_no_order(shop, serve):
    web = serve("--preload", "--max-requests=3")
    orders = [shop.order() for _ in range(12)]
    shop.settle()
    assert shop.receipts() == orders
    assert len(booted(web)) > 2
    assert "Traceback" not in web.log


def test_a_recycled_worker_hands_a_long_job_on_instead_of_holding_requests_up(shop, serve):
    (shop.folder / "hold").touch()
    # With this timeout, and the tests' SHUTDOWN_GRACE, nothing else would end the wait.
    web = serve("--preload", "--max-requests=2", "--timeout=600", workers=1)
    first = shop.request("/?linger").headers["X-Worker"]
    web.wait_for_log(f"Holding a job in {first}.")
    shop.request("/")

    second = shop.request("/").headers["X-Worker"]
    assert second != first
    web.wait_for_log(f"Holding a job in {second}.")
    assert shop.column("SELECT attempts + crashes FROM wf_jobs") == [0]
    (shop.folder / "hold").unlink()
    shop.settle()
