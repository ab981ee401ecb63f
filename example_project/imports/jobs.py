from collections import defaultdict

from django.db import transaction
from django.utils import timezone

from example_project.imports.forms import RowForm
from example_project.imports.models import Outcome, ProductImport, Row
from example_project.imports.sheets import Sheet
from example_project.shop import catalog
from example_project.shop.models import Product
from porch_django.jobs import Batch, job

ROWS_PER_JOB = 100  # On SQLite a job holds the write lock, so orders wait for it.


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
    part = Row.objects.filter(upload=upload_id, number__range=(first, last))
    rows = list(part.filter(outcome=Outcome.PENDING).order_by("number"))
    _import(rows)
    for outcome in (Outcome.ADDED, Outcome.UPDATED):
        numbers = [row.number for row in rows if row.outcome == outcome]
        part.filter(number__in=numbers).update(outcome=outcome)
    Row.objects.bulk_update([row for row in rows if row.reason], ["outcome", "reason"])


def _import(rows: list[Row]) -> None:
    """A few queries serve all the rows. Some for each row would take several times as long."""
    slugs = [row.cells.get("slug", "").lower() for row in rows]
    known = Product.objects.select_for_update().in_bulk(slugs, field_name="slug")
    new: dict[str, Product] = {}
    changed: dict[str, list[Product]] = defaultdict(list)  # By column.
    for row in rows:
        form = RowForm(row.cells)
        if not form.is_valid():
            row.refuse(form.reason())
            continue
        typed = form.instance
        product = known.get(typed.slug) or new.setdefault(typed.slug, typed)
        row.outcome = Outcome.ADDED if product is typed else Outcome.UPDATED
        for column in row.cells:
            if getattr(product, column) != getattr(typed, column):
                setattr(product, column, getattr(typed, column))
                changed[column].append(product)

    # If someone has just added one of these, this fails, and the job's retry updates it.
    Product.objects.bulk_create(new.values())
    for column, products in changed.items():
        Product.objects.bulk_update(products, [column])
    catalog.forget_on_commit()  # Bulk writes send no signal.


@job("finish_import", queue="imports")
def finish_import(upload_id: int) -> None:
    """Enqueued once, when the last of the batch's jobs has succeeded."""
    catalog.forget()  # A job that was killed just after its commit has not done this.
    ProductImport.objects.filter(pk=upload_id).update(finished_at=timezone.now())
