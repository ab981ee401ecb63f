from typing import Any

import django.db.models.functions.text
from django.db import migrations, models

import porch_django.models.columns
import porch_django.models.flag


class AddIndexOnMySQL(migrations.AddIndex):
    """Kept out of the model's state, or SQLite would gain it whenever the table is rebuilt."""

    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        if schema_editor.connection.vendor == "mysql":
            super().database_forwards(app_label, schema_editor, *states)

    def database_backwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        if schema_editor.connection.vendor == "mysql":
            super().database_backwards(app_label, schema_editor, *states)


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=255, verbose_name="host")),
                ("pid", models.BigIntegerField()),
                ("threads", models.IntegerField(verbose_name="threads")),
                ("queues", models.JSONField(null=True)),
                ("kinds", models.JSONField(default=dict)),
                ("lease_ms", models.BigIntegerField()),
                ("started_at", models.BigIntegerField()),
                ("beat_at", models.BigIntegerField()),
                ("stopping", models.BooleanField(db_default=False, default=False)),
            ],
            options={
                "verbose_name": "runner",
                "verbose_name_plural": "runners",
                "db_table": "wf_runners",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "queue",
                    porch_django.models.columns.NameField(
                        max_length=190, unique=True, verbose_name="queue"
                    ),
                ),
                (
                    "paused_at",
                    models.BigIntegerField(db_default=porch_django.models.columns.NowMs()),
                ),
            ],
            options={
                "verbose_name": "paused queue",
                "verbose_name_plural": "paused queues",
                "db_table": "wf_pauses",
                "default_permissions": ("change",),
            },
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    porch_django.models.columns.NameField(
                        max_length=190, unique=True, verbose_name="kind"
                    ),
                ),
                ("cron", models.TextField()),
                ("tz", models.CharField(max_length=100, verbose_name="time zone")),
                ("next_at", models.BigIntegerField()),
                ("last_at", models.BigIntegerField(null=True)),
                ("last_job_id", models.BigIntegerField(null=True)),
            ],
            options={
                "verbose_name": "schedule",
                "verbose_name_plural": "schedules",
                "db_table": "wf_schedules",
                "default_permissions": ("view", "change"),
            },
        ),
        migrations.CreateModel(
            name="Flag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    porch_django.models.flag.FlagNameField(
                        max_length=100, unique=True, verbose_name="name"
                    ),
                ),
                ("on", models.SmallIntegerField(db_default=0, default=0, verbose_name="on")),
                (
                    "percent",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=5,
                        null=True,
                        verbose_name="percentage",
                    ),
                ),
                ("actors", models.JSONField(blank=True, null=True, verbose_name="actors")),
                ("segments", models.JSONField(blank=True, null=True, verbose_name="segments")),
                (
                    "description",
                    models.TextField(blank=True, null=True, verbose_name="description"),
                ),
            ],
            options={
                "verbose_name": "flag",
                "verbose_name_plural": "flags",
                "db_table": "wf_flags",
                "base_manager_name": "objects",
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("on__in", [0, 1])), name="wf_flags_on_0_or_1"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("percent__gte", 0), ("percent__lte", 100)),
                        name="wf_flags_percent_range",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("name", django.db.models.functions.text.Lower("name"))),
                        name="wf_flags_name_lower_case",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="FlagChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    porch_django.models.columns.NameField(max_length=100, verbose_name="name"),
                ),
                (
                    "changed_at",
                    models.BigIntegerField(db_default=porch_django.models.columns.NowMs()),
                ),
                ("changed_by", models.CharField(db_default="", default="", max_length=255)),
                ("before", models.JSONField(null=True)),
                ("after", models.JSONField(null=True)),
            ],
            options={
                "verbose_name": "flag change",
                "verbose_name_plural": "flag changes",
                "db_table": "wf_flag_changes",
                "default_permissions": (),
                "indexes": [models.Index(fields=["name", "id"], name="wf_flag_changes_name")],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    porch_django.models.columns.NameField(max_length=190, verbose_name="kind"),
                ),
                ("payload", models.TextField(verbose_name="payload")),
                ("attempts", models.IntegerField(db_default=0, default=0, verbose_name="attempts")),
                ("not_before", models.BigIntegerField(db_default=0, default=0)),
                (
                    "state",
                    porch_django.models.columns.NameField(
                        choices=[
                            ("waiting", "waiting"),
                            ("running", "running"),
                            ("failed", "failed"),
                        ],
                        db_default="waiting",
                        default="waiting",
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
                (
                    "queue",
                    porch_django.models.columns.NameField(
                        db_default="default",
                        default="default",
                        max_length=190,
                        verbose_name="queue",
                    ),
                ),
                ("priority", models.IntegerField(db_default=0, default=0, verbose_name="priority")),
                (
                    "enqueued_at",
                    models.BigIntegerField(db_default=porch_django.models.columns.NowMs()),
                ),
                ("due_at", models.BigIntegerField(db_default=porch_django.models.columns.NowMs())),
                ("unique_key", porch_django.models.columns.NameField(max_length=32, null=True)),
                ("result_id", porch_django.models.columns.NameField(max_length=32, null=True)),
                ("limit_id", models.BigIntegerField(db_default=0, default=0)),
                ("errors", models.TextField(null=True)),
                ("crashes", models.IntegerField(db_default=0, default=0, verbose_name="crashes")),
                ("crashes_alone", models.IntegerField(db_default=0, default=0)),
                ("started_at", models.BigIntegerField(null=True)),
                ("runner_id", models.BigIntegerField(null=True)),
                ("claim", models.BigIntegerField(null=True)),
                ("alone", models.BooleanField(db_default=False, default=False)),
                ("cancelled", models.BooleanField(db_default=False, default=False)),
                ("progress_done", models.BigIntegerField(null=True)),
                ("progress_total", models.BigIntegerField(null=True)),
            ],
            options={
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
                "db_table": "wf_jobs",
                "default_permissions": ("view", "change", "delete"),
                "indexes": [
                    models.Index(
                        fields=[
                            "state",
                            "limit_id",
                            "not_before",
                            "queue",
                            "kind",
                            "-priority",
                            "id",
                            "due_at",
                        ],
                        name="wf_jobs_claim",
                    ),
                    porch_django.models.columns.SparseIndex(
                        fields=["unique_key"], name="wf_jobs_unique_key"
                    ),
                    porch_django.models.columns.SparseIndex(
                        fields=["result_id"], name="wf_jobs_result_id"
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("state", "waiting"),
                            ("state", "running"),
                            ("state", "failed"),
                            _connector="OR",
                        ),
                        name="wf_jobs_known_state",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("attempts__gte", 0), ("not_before__gte", 0)),
                        name="wf_jobs_not_negative",
                    ),
                    models.CheckConstraint(
                        name="wf_jobs_names_are_text",
                        condition=porch_django.models.columns.StoredAs("text", "kind", "queue"),
                    ),
                    models.CheckConstraint(
                        name="wf_jobs_numbers_are_integers",
                        condition=porch_django.models.columns.StoredAs(
                            "integer", "attempts", "not_before", "priority", "crashes"
                        ),
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="KeptResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("result_id", porch_django.models.columns.NameField(max_length=32, unique=True)),
                (
                    "kind",
                    porch_django.models.columns.NameField(max_length=190, verbose_name="kind"),
                ),
                (
                    "queue",
                    porch_django.models.columns.NameField(max_length=190, verbose_name="queue"),
                ),
                ("priority", models.IntegerField(verbose_name="priority")),
                ("payload", models.TextField(verbose_name="payload")),
                (
                    "status",
                    porch_django.models.columns.NameField(
                        choices=[("succeeded", "succeeded"), ("failed", "failed")],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("value", models.TextField(null=True)),
                ("note", models.TextField(null=True)),
                ("errors", models.TextField(null=True)),
                ("attempts", models.IntegerField(verbose_name="attempts")),
                ("runner_id", models.BigIntegerField(null=True)),
                ("enqueued_at", models.BigIntegerField()),
                ("started_at", models.BigIntegerField(null=True)),
                ("finished_at", models.BigIntegerField()),
            ],
            options={
                "verbose_name": "result",
                "verbose_name_plural": "results",
                "db_table": "wf_results",
                "default_permissions": ("view",),
                "indexes": [models.Index(fields=["finished_at"], name="wf_results_finished_at")],
            },
        ),
        migrations.CreateModel(
            name="Limit",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("kind", porch_django.models.columns.NameField(max_length=190)),
                ("rule", porch_django.models.columns.NameField(max_length=16)),
                ("next_start", models.BigIntegerField(db_default=0, default=0)),
                ("review_at", models.BigIntegerField(null=True)),
            ],
            options={
                "db_table": "wf_limits",
                "default_permissions": (),
                "indexes": [models.Index(fields=["review_at"], name="wf_limits_review_at")],
            },
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("minute", models.BigIntegerField()),
                ("kind", porch_django.models.columns.NameField(max_length=190)),
                ("succeeded", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("total_seconds", models.FloatField(default=0)),
                ("longest_seconds", models.FloatField(default=0)),
            ],
            options={
                "db_table": "wf_rollups",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("minute", "kind"), name="wf_rollups_once")
                ],
            },
        ),
        AddIndexOnMySQL("job", models.Index(fields=["queue", "kind"], name="wf_jobs_names")),
    ]
