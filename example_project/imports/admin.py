from typing import Any

from django.contrib import admin
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from example_project.imports import jobs
from example_project.imports.forms import UploadForm
from example_project.imports.models import Outcome, ProductImport, Row
from porch_django.jobs import Batch


@admin.register(ProductImport)
class ProductImportAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form = UploadForm
    add_form_template = "admin/change_form.html"
    change_form_template = "imports/progress.html"
    list_display = ["file_name", "uploaded_at", "finished_at"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        needed = ["imports.add_productimport", "shop.add_product", "shop.change_product"]
        return request.user.has_perms(needed)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request, obj) or self.has_add_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: ProductImport, form: Any, change: bool) -> None:
        jobs.start(obj, form.cleaned_data["file"])

    def response_add(self, request: HttpRequest, obj: ProductImport, *args: Any) -> HttpResponse:
        return redirect("admin:imports_productimport_change", obj.pk)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        context["show_save_and_add_another"] = context["show_save_and_continue"] = False
        if upload := kwargs.get("obj"):
            context |= _progress(upload)
        return super().render_change_form(request, context, *args, **kwargs)


def _progress(upload: ProductImport) -> dict[str, Any]:
    batch = Batch.get(upload.batch_id)  # None once it is pruned, long after it ended.
    rows = Row.objects.filter(upload=upload)
    counts = rows.values_list("outcome").annotate(Count("pk"))
    return {
        "title": f"Import of {upload}",
        "subtitle": None,
        "status": batch.status() if batch else None,
        "counts": dict(counts),
        "refused": rows.filter(outcome=Outcome.REFUSED).order_by("number"),
    }
