from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("porch", "0005_cache")]

    operations = [migrations.AddField("job", "interruptions", models.IntegerField(null=True))]
