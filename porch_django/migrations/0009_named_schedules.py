from django.db import migrations, models

from porch_django.models.columns import NameField


class Migration(migrations.Migration):
    dependencies = [("porch", "0008_expiry_index")]

    operations = [
        migrations.AddField(
            "schedule",
            "name",
            NameField(max_length=190, default="", verbose_name="name"),
            preserve_default=False,
        ),
        migrations.RunSQL("UPDATE wf_schedules SET name = kind", migrations.RunSQL.noop),
        migrations.AddField(
            "schedule", "scope", NameField(max_length=32, default="", db_default="")
        ),
        migrations.AlterField("schedule", "kind", NameField(max_length=190, verbose_name="kind")),
        migrations.AddField("schedule", "payload", models.TextField(null=True)),
        # Going back, only the schedules that are named for their kind have a place.
        migrations.RunSQL(
            migrations.RunSQL.noop,
            "DELETE FROM wf_schedules WHERE payload IS NOT NULL OR name <> kind",
        ),
        migrations.AddField("schedule", "meta", models.TextField(null=True)),
        migrations.AddField("schedule", "options", models.TextField(null=True)),
        migrations.AddField("schedule", "every_ms", models.BigIntegerField(null=True)),
        migrations.AddField("schedule", "planned_at", models.BigIntegerField(null=True)),
        migrations.AddField("schedule", "last_discard_reason", models.TextField(null=True)),
        migrations.AddField(
            "schedule", "paused", models.BooleanField(default=False, db_default=False)
        ),
        migrations.AddConstraint(
            "schedule", models.UniqueConstraint(fields=["scope", "name"], name="wf_schedules_name")
        ),
        migrations.AddIndex(
            "schedule", models.Index(fields=["paused", "next_at"], name="wf_schedules_next")
        ),
        migrations.AddIndex(
            "schedule", models.Index(fields=["last_job_id"], name="wf_schedules_last_job")
        ),
    ]
