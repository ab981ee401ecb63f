from django.db import migrations, models

import porch_django.models.columns


class Migration(migrations.Migration):
    dependencies = [("porch", "0006_job_interruptions")]

    # Nullable and with no default, so that no database rewrites a table.
    operations = [
        migrations.AddField("job", "meta", models.TextField(null=True)),
        migrations.AddField("job", "cause", models.TextField(null=True)),
        migrations.AddField("job", "timeout_ms", models.BigIntegerField(null=True)),
        migrations.AddField("job", "expires_at", models.BigIntegerField(null=True)),
        migrations.AddField("job", "discard_reason", models.TextField(null=True)),
        migrations.AddField("keptresult", "meta", models.TextField(null=True)),
        migrations.AlterField(
            "keptresult",
            "status",
            porch_django.models.columns.NameField(
                choices=[
                    ("succeeded", "succeeded"),
                    ("failed", "failed"),
                    ("discarded", "discarded"),
                ],
                max_length=16,
                verbose_name="status",
            ),
        ),
    ]
