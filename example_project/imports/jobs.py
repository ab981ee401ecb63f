from django.db import transaction
from django.utils import timezone

from example_project.imports.forms import RowForm
from example_project.imports.models import Outcome, ProductImport, Row
from example_project.imports.sheets import Sheet
from example_project.shop import catalog
from example_project.shop.models import Product
from porch_django.jobs import Batch, job

ROWS_PER_JOB = 25  # On SQLite a job holds the write lock, so orders wait for it.


@transaction.atomic
def start(upload: ProductImport, sheet: Sheet) -> None:
    """One commit holds the upload, its rows and the batch that imports them."""
    upload.ignored_columns = sheet.ignored_columns
    upload.save()
    for row in sheet.rows:
        row.upload = upload
    Row.objects.bulk_create(sheet.rows, batch_size=1000)

    numbers = [row.number for row in sheet.rows if row.outcome == Outcome.PENDING]
    parts = (numbers[at : at + ROWS_PER_JOB] for at in range(0, len(numbers), ROWS_PER_JOB))
    upload.batch_id = Batch.create(
        f"Product import {upload.pk}",
        (import_rows.prepare(upload_id=upload.pk, first=part[0], last=part[-1]) for part in parts),
        on_success=finish_import.prepare(upload_id=upload.pk),
    ).id
    upload.save(update_fields=["batch_id"])


@job("import_rows", queue="imports", atomic=True)
def import_rows(upload_id: int, first: int, last: int) -> None:
    """With atomic=True, a crash leaves none of these rows imported, and the retry does them all.

    A bad row is an answer for the staff. It doesn't fail the job, since no retry would mend it.
    """
    rows = Row.objects.filter(upload=upload_id, number__range=(first, last))
    for row in rows.filter(outcome=Outcome.PENDING).order_by("number"):
        _import(row)
        row.save(update_fields=["outcome", "reason"])


def _import(row: Row) -> None:
    form = RowForm(row.cells)
    if not form.is_valid():
        row.refuse(form.reason())
        return
    values = {name: getattr(form.instance, name) for name in row.cells}
    _, added = Product.objects.update_or_create(slug=form.instance.slug, defaults=values)
    row.outcome = Outcome.ADDED if added else Outcome.UPDATED


@job("finish_import", queue="imports")
def finish_import(upload_id: int) -> None:
    """Enqueued once, when the last of the batch's jobs has succeeded."""
    catalog.forget()  # A job that was killed just after its commit has not done this.
    ProductImport.objects.filter(pk=upload_id).update(finished_at=timezone.now())
