"""What porch's pages share."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from django.contrib import admin
from django.contrib.admin import helpers
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.forms import Media
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.http import urlencode

from porch_django.admin import guard
from porch_django.admin.pagination import NewestFirstPaginator
from porch_django.queue import scopes
from porch_django.support.internals import admin_pages

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Any]
else:
    _ModelAdmin = admin.ModelAdmin

_FILTERABLE_COLUMNS = {
    *("id", "pk", "kind", "queue", "state", "status", "priority", "attempts", "crashes"),
    *("result_id", "runner_id", "enqueued_at", "not_before", "started_at", "finished_at"),
}


def may(request: HttpRequest, *codenames: str) -> bool:
    """Whether the user has any of these permissions."""
    return any(request.user.has_perm(f"porch.{codename}") for codename in codenames)


def require(allowed: bool) -> None:
    if not allowed:
        raise PermissionDenied


def log(
    request: HttpRequest,
    model: type[Model],
    subject: str,
    message: str,
    *,
    pk: int | str | None = None,
    flag: int = CHANGE,
) -> None:
    LogEntry.objects.create(
        user_id=cast(Any, request.user.pk),
        content_type=ContentType.objects.get_for_model(model),
        object_id=None if pk is None else str(pk),
        object_repr=subject[:200],
        action_flag=flag,
        change_message=message,
    )


class ActionForm(helpers.ActionForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # django-unfold hides its Run button until these say that an action is chosen.
        self.fields["action"].widget.attrs["x-model"] = "action"
        self.fields["select_across"].widget.attrs["x-model"] = "selectAcross"


class PorchAdmin(_ModelAdmin):
    action_form = ActionForm

    @property
    def urls(self) -> list[URLPattern]:
        home = partial(self.url, f"{self.opts.model_name}_changelist")
        patterns = self.get_urls()
        for pattern in patterns:
            pattern.callback = guard.guarded(pattern.callback, self.admin_site, home)
        return patterns

    def has_module_permission(self, request: HttpRequest) -> bool:
        return not scopes.confined_to() and super().has_module_permission(request)

    def url(self, name: str, /, *args: object, **query: str) -> str:
        address = reverse(f"admin:porch_{name}", args=args, current_app=self.admin_site.name)
        return f"{address}?{urlencode(query)}" if query else address

    def render(
        self, request: HttpRequest, template: str, context: Mapping[str, Any]
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        # What the form page takes for granted, in Django or in a theme.
        shared = {
            "opts": self.opts,
            "has_view_permission": True,
            "media": Media(),
            "adminform": {"model_admin": self},
            "subtitle": None,
        }
        # django-unfold takes anything but a `str` for a model's instance, lazy text included.
        name = {"original": str(context["original"])} if "original" in context else {}
        return TemplateResponse(
            request,
            f"admin/porch/{template}.html",
            {**self.admin_site.each_context(request), **shared, **context, **name},
        )


class ReadOnlyAdmin(PorchAdmin):
    """Django's own forms and its delete action are off. Changes go through `queue.lifecycle`."""

    change_list_template = "admin/porch/list.html"
    list_max_show_all = 0
    list_per_page = 50
    ordering = ["-id"]
    paginator = NewestFirstPaginator
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    sortable_by = ()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        if lookup in {getattr(spec, "parameter_name", None) for spec in self.list_filter}:
            return True
        # Django takes any column in the address, and `?payload__contains=` would spell out a
        # masked value. PostgreSQL refuses a NUL.
        allowed = lookup.partition("__")[0] in _FILTERABLE_COLUMNS and "\0" not in value
        return allowed and super().lookup_allowed(lookup, value, request)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        return admin_pages.with_rows_by_id(super().get_changelist_instance(request))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        title = str(self.opts.verbose_name_plural).capitalize()
        return super().changelist_view(request, {"title": title, **(extra_context or {})})


class SinglePageAdmin(ReadOnlyAdmin):
    """Has only `changelist_view`, which it writes itself."""

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name=f"porch_{self.opts.model_name}_changelist")]
