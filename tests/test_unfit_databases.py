"""Drivers and servers that porch can't work with are refused, and a missing one breaks nothing."""

import socket
import sys

import pytest
from django.core import checks
from django.core.management import CommandError, call_command
from django.db import connection, connections

from porch_django import checks as porch_checks
from porch_django.db.mysql import MySQL
from porch_django.jobs import job
from porch_django.models import Job
from tests.processes import Children, database_url
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)
on_mysql = pytest.mark.skipif(connection.vendor != "mysql", reason="About MySQL and MariaDB")

UNFIT = [
    ({"VERSION()": "'10.6.21-MariaDB-log'"}, "porch.E006", "MariaDB 10.8 or later"),
    ({"@@log_bin": "1", "@@binlog_format": "'STATEMENT'"}, "porch.E007", "ROW or MIXED"),
]
FIT = [
    {"VERSION()": "'10.11.2-MariaDB'"},
    {"VERSION()": "'8.4.3'"},
    {"@@log_bin": "0", "@@binlog_format": "'STATEMENT'"},
    {"@@log_bin": "1", "@@binlog_format": "'MIXED'"},
]


def pretend(monkeypatch, values):
    """The real server answers porch's statements, with these values for its own."""
    rows = MySQL.rows

    def rewritten(self, sql, params=None):
        for name, value in values.items():
            sql = sql.replace(name, value)
        return rows(self, sql, params)

    monkeypatch.setattr(MySQL, "rows", rewritten)


def server_errors():
    found = checks.run_checks(tags=["database"], databases=["default"])
    return [message.id for message in found if message.id.startswith("porch")]


@on_mysql
@pytest.mark.parametrize("values", FIT)
def test_a_fit_server_passes(monkeypatch, values):
    pretend(monkeypatch, values)
    assert server_errors() == []


@on_mysql
@pytest.mark.parametrize(("values", "check", "fix"), UNFIT)
def test_an_unfit_server_is_refused_by_the_check_and_by_runjobs(monkeypatch, values, check, fix):
    pretend(monkeypatch, values)
    assert server_errors() == [check]
    with pytest.raises(CommandError, match=fix):
        call_command("runjobs", "--once")


@on_mysql
@pytest.mark.parametrize(("values", "check", "fix"), UNFIT)
def test_a_runner_that_meets_an_unfit_server_says_why_and_claims_nothing(
    monkeypatch, start_runner, caplog, values, check, fix
):
    job("work")(lambda: None).enqueue()
    pretend(monkeypatch, values)
    start_runner()
    wait_for(lambda: fix in caplog.text)
    assert Job.objects.get().state == "waiting"


@on_mysql
@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
def test_the_check_passes_over_a_server_that_is_down(monkeypatch, silent):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        down = {**connection.settings_dict, "HOST": "127.0.0.1", "PORT": server.getsockname()[1]}
        monkeypatch.setattr(porch_checks, "connections", type(connections)({"default": down}))
        monkeypatch.setattr(porch_checks, "_SERVER_SECONDS", 0.2)
        assert porch_checks.check_server(databases=["default"]) == []


def manage(tmp_path, settings, *args):
    """The status and output of a command, under the tests' settings with these lines added."""
    (tmp_path / "changed.py").write_text(f"from tests.settings import *\n{settings}")
    env = {"DATABASE_URL": database_url(), "DJANGO_SETTINGS_MODULE": "changed"}
    with Children(tmp_path, env) as children:
        child = children.start(sys.executable, "-m", "django", *args, cwd=tmp_path)
        return child.wait(), child.log


@pytest.mark.slow
@pytest.mark.parametrize("args", [["check", "--tag=porch"], ["runjobs", "--skip-checks"]])
def test_mysql_connector_is_refused_without_connecting(tmp_path, args):
    pytest.importorskip("mysql.connector")
    database = {"ENGINE": "mysql.connector.django", "HOST": str(tmp_path / "no.sock")}
    status, log = manage(tmp_path, f"DATABASES = {{'default': {database}}}", *args)
    assert status == 1
    assert "Install mysqlclient" in log
    assert "Traceback" not in log


@pytest.mark.slow
@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite needs its module")
def test_jobs_run_on_a_python_without_sqlite(tmp_path):
    (tmp_path / "handlers").mkdir()
    (tmp_path / "handlers" / "jobs.py").write_text(
        "from porch_django.jobs import job\njob('work')(lambda: None)"
    )
    Job.objects.create(kind="work", payload="{}")
    settings = "import sys\nsys.modules['_sqlite3'] = None\nINSTALLED_APPS += ['handlers']"
    status, log = manage(tmp_path, settings, "runjobs", "--once")
    assert status == 0, log
    assert not Job.objects.exists()
