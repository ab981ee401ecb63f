"""Keep each flag's answers while two shapes of JSON gain a meaning.

Under 0001, an empty list is no rollout, and an object in a list is its text.
From here on, the first is a rollout to nobody, and the second names a model's row.
"""

import re
from typing import Any

from django.db import migrations

COLUMNS = ("actors", "segments")


def items(stored: Any) -> list[Any]:
    if stored is None:
        return []
    return stored if isinstance(stored, list) else re.findall(r"[^\s,;]+", str(stored))


def is_empty(stored: Any) -> bool:
    return stored is not None and not items(stored)


def has_objects(stored: Any) -> bool:
    return any(isinstance(item, dict) for item in items(stored))


def forwards(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    flags = apps.get_model("porch", "Flag").objects.using(alias)
    history = apps.get_model("porch", "FlagChange").objects.using(alias)
    for flag in flags.select_for_update().values("pk", "name", *COLUMNS):
        changes: dict[str, Any] = {column: None for column in COLUMNS if is_empty(flag[column])}
        if has_objects(flag["actors"]):
            changes["actors"] = [str(item) for item in flag["actors"]]
        if changes and not is_meant(history.filter(name=flag["name"])):
            flags.filter(pk=flag["pk"]).update(**changes)


def is_meant(history: Any) -> bool:
    """Whether code that was deployed ahead of this migration wrote the flag.

    Only such code puts a description in a line of history.
    """
    last = history.order_by("pk").values_list("pk", flat=True).last()
    return "description" in ((last and history.get(pk=last).after) or {})


def backwards(apps: Any, schema_editor: Any) -> None:
    flags = apps.get_model("porch", "Flag").objects.using(schema_editor.connection.alias)
    for flag in flags.select_for_update().values("pk", "percent", *COLUMNS):
        row = flags.filter(pk=flag["pk"])
        if flag["percent"] is None and any(is_empty(flag[column]) for column in COLUMNS):
            row.update(percent=0)
        if has_objects(flag["actors"]):
            row.update(
                actors=[a.get("id", a) if isinstance(a, dict) else a for a in flag["actors"]]
            )


class Migration(migrations.Migration):
    dependencies = [("porch", "0001_initial")]

    operations = [
        migrations.RunPython(forwards, backwards, atomic=True, hints={"model_name": "flag"})
    ]
