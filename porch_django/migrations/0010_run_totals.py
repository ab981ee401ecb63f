from django.db import migrations, models

import porch_django.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("porch", "0009_named_schedules"),
    ]

    operations = [
        migrations.CreateModel(
            name="RunTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", porch_django.models.columns.NameField(max_length=190)),
                ("succeeded", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("total_seconds", models.FloatField(default=0)),
            ],
            options={
                "db_table": "wf_run_totals",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("kind",), name="wf_run_totals_once")
                ],
            },
        ),
    ]
