import io
import json

import pytest
from django.core.management import (
    CommandError,
    call_command,
    execute_from_command_line,
    load_command_class,
)
from django.db import connections

from porch_django.models import Job, Pause
from tests.admin import rows

pytestmark = pytest.mark.django_db


def porch(*arguments):
    output = io.StringIO()
    call_command("porch", *map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()


def test_status_as_json():
    rows.one_of_each()
    status = json.loads(porch("status", "--json"))
    causes = ["unserved", "abandoned", "overrun", "overdue", "failed"]
    assert status["stuck"] == {"total": 5, "interrupted": 0, **dict.fromkeys(causes, 1)}
    default, imports = status["queues"]
    assert default.pop("longest_wait_seconds") >= 360
    counts = {"due": 3, "scheduled": 1, "held": 1, "running": 3, "failed": 1}
    assert default == {"name": "default", "paused": False, **counts}
    assert imports["paused"] is True
    runners = [(r["host"], r["state"], r["running"]) for r in status["runners"]]
    assert runners == [("web-1", "live", 2), ("web-2", "gone", 1)]


def test_status_as_text():
    calm = porch("status")
    assert calm.startswith("No runner is live.")
    rows.one_of_each()
    lines = [" ".join(line.split()) for line in porch("status").splitlines()]
    assert lines[0].startswith("5 jobs stuck.")
    assert "default 3 1 1 3 1 60 min" in lines
    assert "web-2:4021 gone 11 min ago 4 1 all" in lines


def test_stuck_lists_only_stuck_jobs_with_their_errors_and_what_to_do():
    jobs = rows.one_of_each()
    output = porch("stuck")
    named = {name for name, job in jobs.items() if f"#{job.pk} in default\n" in output}
    assert named == {"unserved", "abandoned", "overrun", "overdue", "failed"}
    assert "OSError: no route to host" in output
    assert "Add threads or runners." in output
    assert porch("stuck", "--kind", " RENAMED").endswith("\n1 job stuck.\n")
    assert porch("stuck", "--limit", 0).count("and 1 more") == 5


def test_stored_text_cannot_steer_the_terminal():
    rows.failed("a\x1b[2J", "b\x1b[2J\nc", queue="d\x1b[2J", payload="e\x1b[2J")
    for output in (porch("stuck"), porch("status")):
        assert "\x1b" not in output
        assert "\\x1b[2" in output


def test_retry_takes_ids_as_people_paste_them():
    a, b, c, other = (rows.failed() for _ in range(4))
    assert porch("retry", f"#{a.pk}, {b.pk},", f" {c.pk}\n", a.pk) == "Retried 3 jobs.\n"
    assert Job.objects.get(state="failed") == other


def test_without_ids_only_failed_jobs_are_taken_unless_told():
    later = rows.waiting(not_before=2**60)
    rows.failed(), rows.failed("task:shop.resize"), rows.failed(queue="other")
    assert porch("retry", "--kind", "Shop.Resize") == "Retried 1 job.\n"
    assert porch("discard", "--queue", "OTHER, more", "--noinput") == "Discarded 1 job.\n"
    assert porch("retry", "--all") == "Retried 1 job.\n"
    assert porch("retry", "--all") == "Retried 0 jobs.\n"
    assert Job.objects.get(not_before__gt=0) == later
    assert porch("discard", "--all", "--state", "Waiting", "--noinput") == "Discarded 3 jobs.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["retry"], "Say which jobs"),
        (["retry", "mail"], "'mail' is not a job's id"),
        (["retry", "9" * 19], "is not a job's id"),
        (["retry", "1", "404"], "There is no job #404"),
        (["retry", "1," * 10_001], "at most 10,000 ids"),
        (["retry", "1", "--all"], "not both"),
        (["retry", "--kind", "mial"], "No failed job matches"),
        (["discard", "--noinput", "1", "2"], "#2 is running"),
        (["discard", "--noinput", "--kind", ""], "not a valid kind"),
        (["discard", "--noinput", "--queue", " "], "list of queues is empty"),
        (["discard", "--noinput", "--all", "--state", "running"], "failed or waiting"),
        (["stuck", "--limit", "-1"], "--limit is a number"),
        (["pause"], "list of queues is empty"),
        (["pause", "mail", "a/b"], "not a valid queue name"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(arguments, message):
    rows.failed(id=1), rows.running(None, id=2)
    before = list(Job.objects.values())
    with pytest.raises(CommandError, match=message) as refusal:
        porch(*arguments)
    assert "\n" not in str(refusal.value)
    assert list(Job.objects.values()) == before
    assert not Pause.objects.exists()


@pytest.mark.parametrize(("typed", "message"), [("\n", "Nothing was"), ("", "add --noinput")])
def test_discard_needs_a_yes(monkeypatch, typed, message):
    rows.failed()
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    with pytest.raises(CommandError, match=message):
        porch("discard", "--all")
    assert Job.objects.exists()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("porch", "Name a command: cancel, discard, flag"),
        ("porch statsu", "invalid choice: 'statsu'"),
        ("porch run --threads many", "--threads: invalid int value: 'many'"),
        ("runjobs --thrads=2", "unrecognized arguments: --thrads=2"),
    ],
)
def test_a_mistyped_command_line_gets_one_line(capsys, monkeypatch, typed, message):
    monkeypatch.setattr(connections, "close_all", lambda: None)
    with pytest.raises(SystemExit) as ending:
        execute_from_command_line(["manage.py", *typed.split()])
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert ending.value.code


def test_discard_spares_a_kind_that_differs_only_in_case():
    healthy, _ = rows.waiting("confirm"), rows.waiting("Confirm")
    porch("discard", "--kind", "Confirm", "--state", "waiting", "--noinput")
    assert list(Job.objects.all()) == [healthy]


def test_discard_spares_jobs_enqueued_while_it_asked(monkeypatch):
    rows.failed()
    monkeypatch.setattr("builtins.input", lambda question: rows.failed("newcomer") and " Yes")
    assert porch("discard", "--all") == "Discarded 1 job.\n"
    assert Job.objects.get().kind == "newcomer"


def test_discard_spares_an_older_job_that_failed_while_it_asked(monkeypatch):
    older, _ = rows.waiting(), rows.failed()
    monkeypatch.setattr("builtins.input", lambda _: Job.objects.update(state="failed") and "y")
    assert porch("discard", "--all") == "Discarded 1 job.\n"
    assert Job.objects.get() == older


def test_djangos_own_options_go_before_or_after_the_subcommand():
    parse = load_command_class("porch_django", "porch").create_parser("", "porch").parse_args
    given = ["--settings=site.live", "--pythonpath=src", "-v0", "--traceback", "--no-color"]
    for subcommand in ("status", "health", "run", "flag"):
        assert parse([subcommand, *given]) == parse([*given, subcommand]) != parse([subcommand])
    assert parse(["status", "--skip-checks"]).skip_checks
    assert parse(["health"]).skip_checks
    assert "\x1b[" in porch("status", "--force-color")


def test_pause_knows_the_queue_of_a_task_that_has_run():
    rows.result(kind="task:shop.email", queue="Mail")
    assert porch("pause", "mail") == "Paused mail.\n"


def test_pause_and_resume():
    rows.waiting(queue="mail")
    assert porch("pause", "Mail, default") == "Paused default.\nPaused mail.\n"
    assert porch("pause", "mail") == "mail was paused already.\n"
    assert porch("resume", "MAIL") == "Resumed mail.\nStill paused: default.\n"
    assert porch("resume", "mail").startswith("mail was not paused.")
