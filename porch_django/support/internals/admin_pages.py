"""The private names that porch's admin pages need."""

from typing import Any

from django.apps.registry import Apps, apps


def unlisted_model_meta() -> type:
    """A base for the `Meta` of a model that migrations, permissions and `get_models` never see."""
    return type("Meta", (), {"apps": Apps([])})


def join_app(model: Any) -> None:
    """Give an unlisted model its app's config, where admin themes read the app's name."""
    model._meta.apps.app_configs[model._meta.app_label] = apps.get_app_config(model._meta.app_label)


def with_rows_by_id(changelist: Any) -> Any:
    """Make an admin list show its paginator's `ids_on`. Django skips it for a list of one page."""
    number = changelist.page_num = changelist.paginator.validate_number(changelist.page_num)
    rows = changelist.root_queryset.filter(pk__in=changelist.paginator.ids_on(number))
    changelist.result_list = rows.order_by("-pk")
    return changelist
