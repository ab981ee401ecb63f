"""From a CSV file, as spreadsheets save it, to rows of text."""

import codecs
import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from django.core.exceptions import ValidationError

from example_project.imports.models import Row

REQUIRED = ("slug", "name", "price")
COLUMNS = (*REQUIRED, "grams", "blurb")
MAX_ROWS = 20_000
_HEADER_WITHIN = 20  # Rows, since a title may come first.
_NOT_TEXT = "This is not UTF-8 text. In your spreadsheet, save it as “CSV UTF-8”."

Records = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]  # Unsaved. Those that can't be read are refused already.
    ignored_columns: list[str]


def read(data: bytes) -> Sheet:
    """Raises ValidationError if the file as a whole can't be read."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # “Unicode Text”.
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise ValidationError(_NOT_TEXT) from None
    if "\0" in text:
        raise ValidationError(_NOT_TEXT)
    delimiter, header_number, header = _find_header(text)
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise ValidationError(f"More than one column is named “{repeated[0]}”. Keep one.")

    records = islice(_records(text, delimiter, strict=True), header_number, None)
    filled = (_row(number, cells, header) for number, cells in records if any(cells))
    rows = list(islice(filled, MAX_ROWS + 1))
    if not rows:
        raise ValidationError("There are no products below the header.")
    if len(rows) > MAX_ROWS:
        raise ValidationError(f"There are more than {MAX_ROWS:,} rows. Split the file.")
    _refuse_contradictions(rows)
    return Sheet(rows, [name for name in header if name and name not in COLUMNS])


def _records(text: str, delimiter: str, *, strict: bool) -> Records:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [" ".join(cell.split()) for cell in cells]
    except csv.Error as error:
        if strict:
            raise ValidationError(f"Check the quotes in row {number + 1}: {error}.") from None


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter is the one that yields a header, so it is never a guess."""
    missing = list(REQUIRED)
    for delimiter in ",;\t|":
        for number, cells in islice(_records(text, delimiter, strict=False), _HEADER_WITHIN):
            names = [cell.lower() for cell in cells]
            missing = min(missing, [name for name in REQUIRED if name not in names], key=len)
            if not missing:
                return delimiter, number, names
    raise ValidationError(
        f"No column is named {' or '.join(f'“{name}”' for name in missing)}. "
        f"One of the first {_HEADER_WITHIN} rows must name the columns."
    )


def _row(number: int, cells: list[str], header: list[str]) -> Row:
    filled = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    row = Row(number=number, cells={name: filled[name] for name in COLUMNS if name in filled})
    # Between commas, an unquoted 14,50 is two cells. It must not pass for a price of 14.
    if len(cells) != len(header) or "" in filled:
        row.refuse(
            "Its cells don't line up with the header's. Give it one for each column, "
            "and put quotes around any that holds a comma or a semicolon."
        )
    return row


def _refuse_contradictions(rows: list[Row]) -> None:
    """Jobs run in any order, so the last row for a product would not be the one to win."""
    by_slug = defaultdict(list)
    for row in rows:
        if "slug" in row.cells and not row.reason:
            by_slug[row.cells["slug"].lower()].append(row)
    for first, *others in by_slug.values():
        if rival := next((row for row in others if row.cells != first.cells), None):
            for row in (first, *others):
                row.refuse(
                    f"Rows {first.number} and {rival.number} differ for this slug. Keep one."
                )
