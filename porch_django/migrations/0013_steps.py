from django.db import migrations, models

from porch_django.models.columns import NameField, NowMs


class Migration(migrations.Migration):
    dependencies = [
        ("porch", "0012_member_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="has_steps",
            field=models.BooleanField(null=True),
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("name", models.TextField(verbose_name="name")),
                ("digest", NameField(max_length=32)),
                (
                    "type",
                    NameField(
                        choices=[
                            ("call", "call"),
                            ("each", "loop"),
                            ("sleep", "sleep"),
                            ("batch", "batch"),
                        ],
                        max_length=16,
                    ),
                ),
                ("done", models.BooleanField(default=False)),
                ("value", models.TextField()),
                ("stored_at", models.BigIntegerField(db_default=NowMs())),
            ],
            options={
                "verbose_name": "step",
                "verbose_name_plural": "steps",
                "db_table": "wf_steps",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("job_id", "digest"), name="wf_steps_name")
                ],
            },
        ),
    ]
