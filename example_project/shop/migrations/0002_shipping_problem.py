from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="order",
            name="shipping_problem",
            field=models.TextField(blank=True, db_default="", editable=False),
        ),
    ]
