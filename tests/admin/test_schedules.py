from porch_django.jobs import job
from porch_django.models import Schedule
from tests.admin import rows
from tests.admin.rows import MINUTE


def test_schedules_show_their_last_and_next_run(read):
    job("nightly", cron="@daily")(lambda: None)
    assert "Set when a runner starts" in read("schedule/")
    times = {"last_at": rows.now() - 200 * MINUTE, "next_at": rows.now() + 250 * MINUTE}
    last = rows.failed("nightly")
    Schedule.objects.create(
        name="nightly", kind="nightly", cron="0 0 * * *", tz="UTC", last_job_id=last.pk, **times
    )
    page = read("schedule/")
    for text in ("3 h ago", "in 4 h", f"job/{last.pk}/change/", "Failed"):
        assert text in page
