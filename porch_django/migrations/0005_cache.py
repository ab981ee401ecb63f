"""The table of `SharedCache`. It has no model, so `dumpdata` and `flush` pass it over."""

from typing import Any

from django.db import migrations

from porch_django.db.cache.schema import CREATE


class CreateForVendor(migrations.RunSQL):
    def database_forwards(self, app_label: str, schema_editor: Any, *args: Any, **kw: Any) -> None:
        self.sql = [*CREATE.get(schema_editor.connection.vendor, [])]
        super().database_forwards(app_label, schema_editor, *args, **kw)


class Migration(migrations.Migration):
    dependencies = [("porch", "0004_faults_and_stalls")]
    operations = [CreateForVendor([], "DROP TABLE IF EXISTS wf_cache")]
