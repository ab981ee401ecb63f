"""Around every view: a press that can't be carried out leads back to its page, with the reason."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib import admin, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db import OperationalError, transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from porch_django.db import dialects
from porch_django.queue import scopes

View = Callable[..., HttpResponse]

LOCK_PATIENCE_MS = 2000
_EXPIRED = "_expired"  # In the address to come back to. The login page would use up a message.
_BUTTONS = {
    "retry": gettext_lazy("Retry"),
    "run_now": gettext_lazy("Run now"),
    "cancel": gettext_lazy("Cancel"),
    "discard": gettext_lazy("Discard"),
    "pause": gettext_lazy("Pause"),
    "resume": gettext_lazy("Resume"),
}


def guarded(view: View, site: admin.AdminSite, home: Callable[[], str]) -> View:
    """`home` gives the page to go back to when the browser doesn't say where it came from."""

    @login_not_required  # Django's middleware would turn a POST away before it got here.
    @wraps(view)
    def guard(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if scopes.confined_to():
            raise Http404("porch's pages cover every tenant, so only the public schema has them.")
        if not site.has_permission(request):
            if request.method != "POST":
                return site.admin_view(view)(request, *args, **kwargs)
            back = _came_from(request, home)
            back += f"{'&' if '?' in back else '?'}{_EXPIRED}={_button(request)}"
            return redirect_to_login(back, reverse("admin:login", current_app=site.name))
        if request.method != "POST":
            expired = _EXPIRED in request.GET
            return _after_login(request) if expired else view(request, *args, **kwargs)
        db, button = dialects.current(), _button(request)
        if db.is_write_locked(LOCK_PATIENCE_MS):
            why = _(
                "Nothing has changed: another transaction holds SQLite's write lock. An atomic "
                "job holds it until it ends, and can't be cancelled meanwhile. Try again later."
            )
            messages.error(request, f"{_not_done(button)} {why}")
            return HttpResponseRedirect(_came_from(request, home))
        try:
            return view(request, *args, **kwargs)
        except OperationalError as error:
            if not db.is_busy(error):
                raise
        text = _("The database was locked, so that may not have been finished. Check, and retry.")
        messages.error(request, text)
        return HttpResponseRedirect(_came_from(request, home))

    # Under ATOMIC_REQUESTS, Django would wait for SQLite's write lock before calling this.
    db = dialects.current()
    return transaction.non_atomic_requests(db.alias)(guard) if db.single_writer else guard


def _after_login(request: HttpRequest) -> HttpResponse:
    query = request.GET.copy()
    why = _("Your login had expired, so nothing has changed. Try again.")
    messages.warning(request, f"{_not_done(query.pop(_EXPIRED)[-1])} {why}")
    here = request.get_full_path().partition("?")[0]
    return HttpResponseRedirect(f"{here}?{query.urlencode()}".rstrip("?"))


def _button(request: HttpRequest) -> str:
    return next((one for one in (request.POST.get("action"), *request.POST) if one in _BUTTONS), "")


def _not_done(button: str) -> str:
    if button not in _BUTTONS:
        return _("Your change was not saved.")
    return _("“%s” was not carried out.") % _BUTTONS[button]


def _came_from(request: HttpRequest, home: Callable[[], str]) -> str:
    """One of this model's pages, which have this guard too. Some addresses take only a POST."""
    referrer = request.headers.get("Referer", "")
    if url_has_allowed_host_and_scheme(referrer, request.get_host()):
        parts = urlsplit(referrer)
        if parts.path.startswith(home()):
            return f"{parts.path}?{parts.query}".rstrip("?")
    return home()
