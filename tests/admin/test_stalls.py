import json

import pytest
from django.core.management import call_command
from django.urls import reverse

from porch_django.jobs import job
from porch_django.models import Schedule
from tests.admin import rows

pytestmark = pytest.mark.django_db


def page(client, name):
    return client.get(reverse(f"admin:porch_{name}_changelist")).content.decode()


def test_a_stalled_runner_comes_first_with_what_to_do(admin_client, capsys):
    rows.runner(stall="loop", stall_detail="ValueError: <b>")
    assert "Nothing is stuck" not in page(admin_client, "overview")
    rows.waiting(state="failed")
    html = page(admin_client, "overview")
    assert html.index("web-1:4021 is stalled") < html.index("restart it") < html.index("is stuck")
    assert "ValueError: &lt;b&gt;" in html
    call_command("porch", "status")
    assert capsys.readouterr().out.startswith("web-1:4021 is stalled. Its loop is not turning")
    call_command("porch", "status", "--json")
    [runner] = json.loads(capsys.readouterr().out)["runners"]
    assert (runner["state"], runner["stall"]) == ("stalled", "loop")


def test_a_schedule_that_cannot_tick_shows_its_reason(admin_client, capsys):
    job("report", cron="@daily")(lambda: None)
    rows.runner()
    Schedule.objects.create(
        name="report", kind="report", cron="0 0 * * *", tz="UTC", next_at=1, fault="No <b>"
    )
    for name in ("overview", "schedule"):
        html = page(admin_client, name)
        assert "No &lt;b&gt;" in html
        assert "Nothing is stuck" not in html
        assert "No live runner knows" not in html
    call_command("porch", "status")
    assert capsys.readouterr().out.startswith("The schedule of report can't tick: No <b>")
