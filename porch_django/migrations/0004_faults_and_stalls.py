from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("porch", "0003_runner_progress")]

    operations = [
        migrations.AddField("schedule", "fault", models.TextField(null=True)),
        migrations.AddField("schedule", "retired_at", models.BigIntegerField(null=True)),
        migrations.AddField("heartbeat", "stall", models.TextField(null=True)),
        migrations.AddField("heartbeat", "stall_detail", models.TextField(null=True)),
    ]
