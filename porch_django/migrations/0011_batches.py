from django.db import migrations, models

from porch_django.models.columns import NameField, NowMs


class Migration(migrations.Migration):
    dependencies = [
        ("porch", "0010_run_totals"),
    ]

    operations = [
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", NameField(max_length=32, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=255, verbose_name="name")),
                (
                    "state",
                    NameField(
                        choices=[
                            ("running", "running"),
                            ("succeeded", "succeeded"),
                            ("failed", "failed"),
                            ("discarded", "discarded"),
                        ],
                        default="running",
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
                ("created_at", models.BigIntegerField(db_default=NowMs())),
                ("ended_at", models.BigIntegerField(null=True)),
                ("on_success", models.TextField(null=True)),
                ("on_failure", models.TextField(null=True)),
                ("success_job_id", models.BigIntegerField(null=True)),
                ("failure_job_id", models.BigIntegerField(null=True)),
                ("waiter_id", models.BigIntegerField(null=True)),
            ],
            options={
                "verbose_name": "batch",
                "verbose_name_plural": "batches",
                "db_table": "wf_batches",
                "default_permissions": ("view", "change", "delete"),
            },
        ),
        migrations.CreateModel(
            name="BatchCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("batch_id", NameField(max_length=32)),
                ("added", models.BigIntegerField(default=0)),
                ("discarded", models.BigIntegerField(default=0)),
            ],
            options={
                "db_table": "wf_batch_counts",
                "default_permissions": (),
            },
        ),
        # Nullable and with no default, so that no database rewrites the table.
        migrations.AddField(
            model_name="job",
            name="batch_id",
            field=NameField(max_length=32, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="callback_of",
            field=NameField(max_length=32, null=True),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(fields=["state", "id"], name="wf_batches_state"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(fields=["ended_at"], name="wf_batches_ended_at"),
        ),
        migrations.AddIndex(
            model_name="batchcount",
            index=models.Index(fields=["batch_id"], name="wf_batch_counts_batch"),
        ),
    ]
