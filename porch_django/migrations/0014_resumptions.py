from django.db import migrations, models

import porch_django.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("porch", "0013_steps"),
    ]

    operations = [
        migrations.CreateModel(
            name="Resumption",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", porch_django.models.columns.NameField(max_length=190, unique=True)),
                ("resumed_at", models.BigIntegerField()),
            ],
            options={
                "db_table": "wf_resumptions",
                "default_permissions": (),
            },
        ),
    ]
