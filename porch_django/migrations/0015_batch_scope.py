from django.db import migrations

import porch_django.models.columns


class Migration(migrations.Migration):
    dependencies = [
        ("porch", "0014_resumptions"),
    ]

    operations = [
        migrations.AddField(
            model_name="batch",
            name="scope",
            field=porch_django.models.columns.NameField(max_length=63, null=True),
        ),
    ]
