"""The flags' admin. Its own pages go by name, because a declared flag may have no row."""

from copy import copy
from typing import Any

import django
from django.contrib.admin.utils import unquote
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.encoding import escape_uri_path
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from porch_django.admin import base
from porch_django.admin.flags import actors, pages, stale
from porch_django.admin.flags.form import FlagForm, carried_over, edits
from porch_django.flags import catalog, changes, history
from porch_django.models.flag import Flag, flag_alias, flag_transaction
from porch_django.values.flag_state import clean_name, is_clean_name

_OFF = {"on": 0}  # The one change that a stale page may make.


class FlagAdmin(base.PorchAdmin):
    form = FlagForm
    fields = tuple(FlagForm.Meta.fields)
    add_form_template = change_form_template = "admin/porch/flag/form.html"
    delete_confirmation_template = "admin/porch/flag/delete.html"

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
        context["may_write"] = self._may_write(request, entry)
        return self._render(request, "detail", context)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        # The link to edit a flag that has no row, followed after it has got one.
        name = request.GET.get("name", "")
        if request.method == "GET" and is_clean_name(name) and (row := catalog.entry(name).row):
            base.require(self.has_add_permission(request))
            return HttpResponseRedirect(self.url("flag_change", row.pk))
        return super().add_view(request, form_url, extra_context)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        flag = self.get_object(request, unquote(object_id))
        # Django's read-only form would show raw columns.
        if flag and request.method == "GET" and not self.has_change_permission(request, flag):
            return self.history_view(request, object_id)
        return super().change_view(request, object_id, form_url, extra_context)

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        seen = stale.Seen.sent(request.POST)
        # On the form that adds a flag, another name may have been typed in.
        if not seen or request.POST.get("name", seen.name).strip().lower() != seen.name:
            return super().changeform_view(request, object_id, form_url, extra_context)
        base.require(
            (self.has_change_permission if object_id else self.has_add_permission)(request)
        )
        with flag_transaction(flag_alias()):
            entry, outdated = stale.check(seen.name, request.POST)
            if outdated:
                return self._refuse_form(request, entry, outdated)
            object_id = str(entry.row.pk) if entry.row else None
            return super().changeform_view(request, object_id, form_url, extra_context)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        form = context["adminform"].form
        row = form.instance if form.instance.pk else None
        name = row.name if row else request.GET.get("name", "")
        if row and form.is_bound:
            row = catalog.entry(name).row  # The form's instance holds what was typed.
        entry = catalog.Entry(name, row) if is_clean_name(name) else None
        context |= self._shared(request) | pages.form(form, entry) | {"may_save": True}
        return super().render_change_form(request, context, *args, **kwargs)

    def _refuse_form(
        self, request: HttpRequest, entry: catalog.Entry, seen: stale.Seen
    ) -> HttpResponse:
        """Show the form again, with its edits made on the flag as it is now."""
        conflict, deleted, edited = pages.conflict(entry, seen), not entry.row, edits(request.POST)
        turned_off = "on" in edited and not FlagForm(request.POST)["on"].value()
        if turned_off and self.has_change_permission(request, entry.row):
            self._write(request, entry, _OFF)
            if edited == {"on"}:
                return self._back(request)
            entry = catalog.entry(entry.name)
        data = carried_over(request.POST, entry.row, whole=deleted)
        data["name"] = entry.name
        if entry.row:
            address = self.url("flag_change", entry.row.pk)
            allowed = self.has_change_permission(request, entry.row)
        else:
            address = self.url("flag_add", name=entry.name)
            allowed = self.has_add_permission(request)
        form = self.get_form(request, entry.row, change=bool(entry.row))(
            data, instance=copy(entry.row)
        )
        context = {"title": entry.name, "form_url": address, "may_save": allowed}
        return self._render(
            request, "form", {**context, **pages.form(form, entry), "conflict": conflict}
        )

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
        flag, seen = self.get_object(request, unquote(object_id)), stale.Seen.sent(request.POST)
        base.require(self.has_delete_permission(request, flag))
        name = flag.name if flag else seen.name if seen else ""
        if not is_clean_name(name):
            return super().delete_view(request, object_id, extra_context)
        with flag_transaction(flag_alias()):
            entry, outdated = stale.check(name, request.POST)
            if outdated:
                return self._refuse(entry, outdated)
            if entry.row and entry.opens_if_deleted:
                return self._refuse_deletion(request, entry.row)
            shown = {"entry": entry, "seen": stale.Seen.of(entry)}
            return super().delete_view(request, object_id, {**shown, **(extra_context or {})})

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        return super().render_delete_form(request, context | self._shared(request))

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
        return self._press(request, entry, {"on": int(request.POST["on"])})

    def restore_view(self, request: HttpRequest) -> HttpResponse:
        base.require(self.has_change_permission(request))
        number = history.line_number(request.POST.get("change", ""))
        side = {"before": 0, "after": 1}.get(request.POST.get("side", ""))
        if number is None or side is None:
            raise BadRequest("Name a change, and its before or after.")
        change = get_object_or_404(history.entries(), pk=number)
        try:
            revision = change.revisions()[side]
        except LookupError as error:
            raise BadRequest(error) from None
        if revision is None:
            raise BadRequest("The flag was not set then. Delete it instead.")
        return self._press(request, self._entry(change.name), revision.columns())

    def save_model(self, request: HttpRequest, obj: Flag, form: Any, change: bool) -> None:
        with history.credited_to(request.user.get_username()):
            # Only what was edited: a blank field can't tell an empty list from none.
            obj.save(update_fields=form.changed_data if change else None)
        obj.refresh_from_db()
        if form.unmatched:
            self.message_user(request, actors.unmatched_warning(form.unmatched), "warning")

    def delete_model(self, request: HttpRequest, obj: Flag) -> None:
        with history.credited_to(request.user.get_username()):
            obj.delete()

    def _press(
        self, request: HttpRequest, entry: catalog.Entry, columns: dict[str, Any]
    ) -> HttpResponse:
        base.require(self.has_change_permission(request, entry.row))
        with flag_transaction(flag_alias()):
            entry, outdated = stale.check(entry.name, request.POST)
            if outdated and columns != _OFF:
                return self._refuse(entry, outdated)
            just_deleted = bool(outdated and history.last_id(entry.name))
            base.require(just_deleted or self._may_write(request, entry))
            self._write(request, entry, columns)
        return self._back(request)

    def _may_write(self, request: HttpRequest, entry: catalog.Entry) -> bool:
        # A declared flag exists already, as far as an operator is concerned.
        allowed = bool(entry.row) or entry.declared or self.has_add_permission(request)
        return allowed and self.has_change_permission(request, entry.row)

    def _write(self, request: HttpRequest, entry: catalog.Entry, columns: dict[str, Any]) -> None:
        flag = changes.write(entry.name, columns, request.user.get_username())
        words = {"name": flag.name, "state": catalog.summarize(flag.state)}
        message = _("%(name)s is now %(state)s.") % words
        self.log_change(request, flag, message)
        self.message_user(request, message, "success")

    def _refuse(self, entry: catalog.Entry, seen: stale.Seen) -> HttpResponse:
        return HttpResponseRedirect(self.url("flag_detail", name=entry.name, seen=str(seen)))

    def _back(self, request: HttpRequest) -> HttpResponse:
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
        # django-unfold shows no title, only this.
        named = {"original": context["entry"].name} if "entry" in context else {}
        return self.render(request, f"flag/{page}", self._shared(request) | named | context)

    def _shared(self, request: HttpRequest) -> dict[str, Any]:
        query = request.GET.copy()
        query.pop(stale.FIELD, None)  # A refusal is not shown again after the next press.
        return {
            # The admin's styles expect other markup for breadcrumbs from 6.1 on.
            "new_layout": django.VERSION >= (6, 1),
            "here": f"{escape_uri_path(request.path)}?{query.urlencode()}".rstrip("?"),
            "can_add": self.has_add_permission(request),
            "can_change": self.has_change_permission(request),
            "can_delete": self.has_delete_permission(request),
        }
