from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("porch", "0002_flag_rollouts")]

    operations = [
        migrations.AddField("heartbeat", "progress", models.JSONField(null=True)),
        # The two columns stay, unused. SQLite would rewrite the whole table to drop each, and
        # web processes that have not been replaced yet still select them.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField("job", "progress_done"),
                migrations.RemoveField("job", "progress_total"),
            ]
        ),
    ]
