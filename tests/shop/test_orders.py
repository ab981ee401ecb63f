"""An order and its job commit together, whatever happens to the processes."""

import socket

import pytest

WITH_RUNNERS = ("-c", "python:porch_django.gunicorn")


@pytest.mark.posix
def test_an_order_is_confirmed_once_after_a_kill_before_its_job_started(shop):
    web = shop.gunicorn(workers=1)
    order = shop.order()
    assert shop.request("/jobs").text == '{"pending": 1}'
    web.close()
    assert shop.receipts() == []

    restarted = shop.gunicorn("--preload", *WITH_RUNNERS)
    shop.settle()
    assert shop.receipts() == [order]
    assert restarted.log.count(f"Confirmed order {order}:") == 1


@pytest.mark.posix
def test_an_order_is_confirmed_once_after_a_kill_in_the_middle_of_its_job(shop):
    (shop.folder / "hold").touch()
    web, runner = shop.gunicorn(workers=1), shop.manage("runjobs")
    runner.wait_for_log("Runner started")
    order = shop.order()
    runner.wait_for_log("Holding a receipt")
    runner.close()
    web.close()
    assert shop.receipts() == []
    assert shop.column("SELECT state FROM wf_jobs") == ["running"]

    (shop.folder / "hold").unlink()
    restarted = shop.manage("runjobs")
    shop.settle()
    assert shop.receipts() == [order]
    assert (runner.log + restarted.log).count(f"Confirmed order {order}:") == 1


@pytest.mark.posix
def test_a_rollback_leaves_no_order_no_job_and_no_poke(shop, run_dir):
    shop.gunicorn(workers=1)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as runner:
        runner.bind(str(run_dir / "pretend-runner.sock"))
        runner.setblocking(False)

        shop.order("?roll-back")
        assert shop.column("SELECT id FROM shop_order") == []
        assert shop.column("SELECT id FROM wf_jobs") == []
        with pytest.raises(BlockingIOError):
            runner.recv(1)

        shop.order()
        runner.recv(1)  # Now there is one to read.
        assert shop.column("SELECT kind FROM wf_jobs") == ["confirm"]
