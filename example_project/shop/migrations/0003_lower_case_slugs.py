from typing import Any

from django.db import migrations


def lower_slugs(apps: Any, schema_editor: Any) -> None:
    products = apps.get_model("shop", "Product").objects.using(schema_editor.connection.alias)
    for pk, slug in list(products.values_list("pk", "slug")):
        if slug != slug.lower():
            taken = products.exclude(pk=pk).filter(slug=slug.lower()).exists()
            products.filter(pk=pk).update(slug=(f"{slug[:30]}-{pk}" if taken else slug).lower())


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_shipping_problem")]

    operations = [migrations.RunPython(lower_slugs, migrations.RunPython.noop)]
