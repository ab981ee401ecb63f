"""Operations for porch's migrations, which import these names."""

from typing import Any

from django.db import migrations


class AddIndexOnline(migrations.AddIndex):
    """On PostgreSQL a plain CREATE INDEX would block every enqueue. Needs `atomic = False`."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        connection = schema_editor.connection
        if connection.vendor != "postgresql" or not connection.get_autocommit():
            super().database_forwards(app_label, schema_editor, from_state, to_state)
            return
        model = to_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(connection.alias, model):
            # One that was interrupted leaves an invalid index behind.
            schema_editor.remove_index(model, self.index, concurrently=True)
            schema_editor.add_index(model, self.index, concurrently=True)
