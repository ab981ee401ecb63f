import json
import os
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from django.db import connection

from tests.processes import database_url
from tests.shop.harness import SETTINGS
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

STALE_PICK = """
from unittest import mock
from example_project.demo import traffic
from example_project.shop import catalog, models
stale = catalog.page()
models.Product.objects.all().delete()
with mock.patch.object(catalog, "page", return_value=stale):
    traffic.shop(1)
print("Orders:", models.Order.objects.count())
"""


def members(demo):
    """The live processes of the demo's group, with their command lines."""
    listing = subprocess.check_output(["ps", "-Awwo", "pgid=,stat=,pid=,args="], text=True)
    rows = [line.split(maxsplit=3) for line in listing.splitlines()]
    return {int(r[2]): r[3] for r in rows if int(r[0]) == demo.pid and r[1][0] != "Z"}


def order_and_wait(shop):
    page = urlsplit(json.loads(shop.request("/orders", {"product": "mug"}).text)["url"]).path
    wait_for(lambda: "Tracking code" in shop.request(page).text)


def test_the_demo_serves_a_fresh_clone_and_ctrl_c_stops_everything(new_shop):
    shop = new_shop
    demo = shop.demo()
    assert "Enamel mug" in shop.request("/").text
    assert shop.request("/static/admin/css/base.css").status == 200
    order_and_wait(shop)
    wait_for(lambda: len(members(demo)) == 5, what="the demo, a runner, gunicorn and two workers")

    demo.signal_group(signal.SIGINT)
    assert demo.wait() == 0
    assert members(demo) == {}
    assert "Traceback" not in demo.log
    assert (shop.folder / "api_token").stat().st_mode & 0o077 == 0

    secrets = shop.login, shop.token
    again = shop.demo()
    assert (shop.login, shop.token) == secrets
    assert shop.request("/").text.count(">Enamel mug<") == 1
    assert again.stop() == 0
    assert members(again) == {}


def test_ctrl_c_lets_a_running_job_finish(shop):
    demo = shop.demo(DJANGO_SETTINGS_MODULE=SETTINGS)
    (shop.folder / "hold").touch()
    order = shop.order()
    demo.wait_for_log("Holding a receipt")
    demo.signal_group(signal.SIGINT)
    demo.wait_for_log(": stopping.")
    assert "SIGTERM: stopping." in demo.log
    (shop.folder / "hold").unlink()
    assert demo.wait() == 0
    assert shop.receipts() == [order]


def test_the_demo_stops_if_its_runner_dies(shop):
    demo = shop.demo()
    shop.request("/")
    [runner] = [pid for pid, command in members(demo).items() if "runjobs" in command]
    os.kill(runner, signal.SIGKILL)
    assert demo.wait() == 1
    assert "The runner ended" in demo.log
    assert members(demo) == {}


def test_traffic_brings_what_the_tour_names(shop):
    demo = shop.demo("--traffic")
    wait_for(lambda: len(shop.receipts()) > 2)
    demo.wait_for_log("hung up")
    [errors] = wait_for(lambda: shop.column("SELECT errors FROM wf_jobs WHERE state = 'failed'"))
    assert "Porch swing has no weight" in errors
    wait_for(lambda: shop.column("SELECT id FROM shop_order WHERE shipping_problem != ''"))
    wait_for(lambda: shop.column("SELECT id FROM imports_productimport WHERE finished_at"))
    assert shop.column("SELECT number FROM imports_row WHERE reason != '' ORDER BY 1") == [7, 8]
    wait_for(lambda: "wait for the van" in shop.column("SELECT name FROM wf_steps"))
    assert "restock:mug" in shop.column("SELECT name FROM wf_schedules")


def test_traffic_goes_on_when_it_picks_a_product_that_was_just_deleted(shop):
    assert "Orders: 0" in shop.run("shell", "-c", STALE_PICK)


def test_a_port_in_use_gets_one_line(new_shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        demo = new_shop.manage("demo", "--port", taken.getsockname()[1])
        assert demo.wait() == 1
    [line] = demo.log.splitlines()
    assert "Choose another with --port" in line


@pytest.mark.skipif(connection.vendor == "sqlite", reason="It takes a database server")
def test_the_demo_runs_on_the_database_of_database_url(new_shop, transactional_db):
    ours = connection.settings_dict["NAME"]
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {ours}_shop")
        try:
            demo = new_shop.demo(DATABASE_URL=f"{database_url()}_shop")
            order_and_wait(new_shop)
            assert f", {connection.vendor}," in demo.log
            assert demo.stop() == 0
        finally:
            for child in new_shop.children.started:
                child.close()
            cursor.execute(f"DROP DATABASE {ours}_shop")
