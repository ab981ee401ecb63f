import os
import socket
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from tests.admin import rows


def health_in_a_process(database_url):
    environment = {"DJANGO_SETTINGS_MODULE": "tests.settings", "DATABASE_URL": database_url}
    command = [sys.executable, "-m", "django", "porch", "health"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=60
    )
    return done.returncode, done.stderr.splitlines()


def test_health_needs_a_fresh_heartbeat(transactional_db, capsys):
    with pytest.raises(CommandError, match="Start one with"):
        call_command("porch", "health")
    rows.runner(silent_for=11 * rows.MINUTE)
    with pytest.raises(CommandError, match="last heartbeat was 11 min ago"):
        call_command("porch", "health")
    rows.runner()
    call_command("porch", "health")
    assert capsys.readouterr().out == "Healthy. Live runners: 1.\n"


def test_missing_tables_are_one_line(tmp_path):
    code, [line] = health_in_a_process(f"sqlite:///{tmp_path}/empty")
    assert code == 1
    assert "tables can't be read" in line


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no connection to hang.")
def test_health_gives_up_on_a_server_that_never_answers():
    scheme = {"postgresql": "postgres", "mysql": "mysql"}[connection.vendor]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        outcome = health_in_a_process(f"{scheme}://x@127.0.0.1:{silent.getsockname()[1]}/x")
    assert outcome == (1, ["CommandError: The database didn't answer in 3 s."])


def test_health_fails_only_when_every_runner_is_stalled(transactional_db, capsys):
    rows.runner(stall="timeouts", stall_detail="ship #7")
    rows.runner(host="web-2", silent_for=11 * rows.MINUTE)
    with pytest.raises(CommandError, match=r"web-1:4021 is stalled.*\(ship #7\). Restart it"):
        call_command("porch", "health")
    rows.runner(host="web-3")
    call_command("porch", "health")
    assert "Healthy. Live runners: 1.\nweb-1:4021 is stalled" in capsys.readouterr().out


def test_local_health_asks_about_this_host_alone(transactional_db):
    rows.runner(host=f"not-{socket.gethostname()}")
    with pytest.raises(CommandError, match="No runner is live on"):
        call_command("porch", "health", "--local")
    own = rows.runner(host=socket.gethostname())
    call_command("porch", "health", "--local")
    own.stall = "loop"
    own.save()
    with pytest.raises(CommandError, match=r"Every runner on .* is stalled"):
        call_command("porch", "health", "--local")
