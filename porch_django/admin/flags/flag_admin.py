"""The flags' admin. Its own pages go by name, because a declared flag may have no row."""

from typing import Any

import django
from django.contrib.admin.utils import unquote
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from porch_django.admin import base
from porch_django.admin.flags import actors, pages
from porch_django.admin.flags.form import FlagForm
from porch_django.flags import catalog, changes, history
from porch_django.models.flag import Flag, flag_alias, flag_transaction
from porch_django.values.flag_state import clean_name, is_clean_name


class FlagAdmin(base.PorchAdmin):
    form = FlagForm
    fieldsets = [
        (None, {"fields": ["name", "description", "on"]}),
        (
            gettext_lazy("Rollout"),
            {
                "fields": ["percent", "actors", "segments"],
                "description": gettext_lazy(
                    "A flag with no rollout is on for everyone. One with a rollout is on for those "
                    "who match any of these, so clearing them all leaves it on for nobody. "
                    "To open it to everyone, set the percentage to 100."
                ),
            },
        ),
    ]

    def get_urls(self) -> list[URLPattern]:
        guard = self.admin_site.admin_view
        return [
            path("detail/", guard(self.detail_view), name="porch_flag_detail"),
            path("switch/", guard(require_POST(self.switch_view)), name="porch_flag_switch"),
            path("restore/", guard(require_POST(self.restore_view)), name="porch_flag_restore"),
            *super().get_urls(),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Flag | None = None) -> list[str]:
        # Code asks by name, and the name seeds the percentage.
        return ["name"] if obj else []

    def has_change_permission(self, request: HttpRequest, obj: Flag | None = None) -> bool:
        misnamed = obj is not None and not is_clean_name(obj.name)
        return not misnamed and super().has_change_permission(request, obj)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        base.require(self.has_view_or_change_permission(request))
        context = {"title": _("Flags"), **pages.listing(request.GET), **(extra_context or {})}
        return self._render(request, "list", context)

    def detail_view(self, request: HttpRequest) -> HttpResponse:
        entry = self._entry(request.GET.get("name", ""))
        base.require(self.has_view_or_change_permission(request, entry.row))
        context = {"title": entry.name, **pages.detail(entry, request.GET)}
        return self._render(request, "detail", context)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        flag = self.get_object(request, unquote(object_id))
        # Django's read-only form would show raw columns.
        if flag and request.method == "GET" and not self.has_change_permission(request, flag):
            return self.history_view(request, object_id)
        return super().change_view(request, object_id, form_url, extra_context)

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        flag = self.get_object(request, unquote(object_id))
        base.require(self.has_view_or_change_permission(request, flag))
        if flag is None:
            raise Http404
        return HttpResponseRedirect(self.url("flag_detail", name=flag.name))

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        with flag_transaction(flag_alias()):
            flag = self.get_object(request, unquote(object_id))
            if flag and self.has_delete_permission(request, flag):
                # Locked, so that nobody switches it off between this look and the deletion.
                for row in Flag.objects.select_for_update().filter(pk=flag.pk):
                    if catalog.Entry(row.name, row).opens_if_deleted:
                        return self._refuse_deletion(request, row)
            return super().delete_view(request, object_id, extra_context)

    def _refuse_deletion(self, request: HttpRequest, flag: Flag) -> HttpResponse:
        message = _(
            "The flag %(name)s can't be deleted, because its default in code would turn it on for "
            "everyone. If you mean that, switch it on for everyone first."
        )
        self.message_user(request, message % {"name": flag.name}, "error")
        return HttpResponseRedirect(self.url("flag_detail", name=flag.name))

    def switch_view(self, request: HttpRequest) -> HttpResponse:
        # A value, not an inversion: two people who both press "Turn off" leave it off.
        if request.POST.get("on") not in {"0", "1"}:
            raise BadRequest("on must be 0 or 1.")
        entry = self._entry(request.POST.get("name", ""))
        return self._write(request, entry, {"on": int(request.POST["on"] == "1")})

    def restore_view(self, request: HttpRequest) -> HttpResponse:
        number, side = request.POST.get("change", ""), request.POST.get("side")
        if not (number.isdecimal() and len(number) < 20 and side in {"before", "after"}):
            raise BadRequest("Name a change, and its before or after.")
        change = get_object_or_404(history.entries(), pk=number)
        state = change.state_before if side == "before" else change.state_after
        if state is None:
            raise BadRequest("The flag was not set then. Delete it instead.")
        return self._write(request, self._entry(change.name), state.columns())

    def save_model(self, request: HttpRequest, obj: Flag, form: Any, change: bool) -> None:
        with history.credited_to(request.user.get_username()):
            # Only what was edited, so that a form left open can't undo someone's kill switch.
            obj.save(update_fields=form.changed_data if change else None)
        obj.refresh_from_db()
        if "actors" in form.changed_data and (user := actors.user_listed_by_name(obj.state.actors)):
            warning = _("Flags go by id, not by name. To reach the user %(name)s, list %(id)s.")
            words = {"name": user.get_username(), "id": user.pk}
            self.message_user(request, warning % words, "warning")

    def delete_model(self, request: HttpRequest, obj: Flag) -> None:
        with history.credited_to(request.user.get_username()):
            obj.delete()

    def _write(
        self, request: HttpRequest, entry: catalog.Entry, columns: dict[str, Any]
    ) -> HttpResponse:
        base.require(self.has_change_permission(request, entry.row))
        # A declared flag exists already, as far as an operator is concerned.
        base.require(bool(entry.row) or entry.declared or self.has_add_permission(request))
        with flag_transaction(flag_alias()):
            flag = changes.write(entry.name, columns, request.user.get_username())
            words = {"name": flag.name, "state": catalog.summarize(flag.state)}
            message = _("%(name)s is now %(state)s.") % words
            self.log_change(request, flag, message)
        self.message_user(request, message, "success")
        back = request.POST.get("next", "")
        if not url_has_allowed_host_and_scheme(back, allowed_hosts=None):
            back = self.url("flag_changelist")
        return HttpResponseRedirect(back)

    def _entry(self, name: str) -> catalog.Entry:
        try:
            return catalog.entry(clean_name(name))
        except ValueError as error:
            raise Http404(str(error)) from None

    def _render(self, request: HttpRequest, page: str, context: dict[str, Any]) -> HttpResponse:
        shared = {
            # The admin's styles expect other markup for breadcrumbs from 6.1 on.
            "new_layout": django.VERSION >= (6, 1),
            "here": request.get_full_path(),
            "can_add": self.has_add_permission(request),
            "can_change": self.has_change_permission(request),
            "can_delete": self.has_delete_permission(request),
        }
        return self.render(request, f"flag/{page}", {**shared, **context})
