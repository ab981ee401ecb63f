from typing import Any

from django import forms

from example_project.imports import amounts, sheets
from example_project.imports.models import ProductImport
from example_project.shop.models import Product

MAX_MEGABYTES = 5


class UploadForm(forms.ModelForm):  # type: ignore[type-arg]
    file = forms.FileField(
        help_text=(
            f"A CSV file of up to {MAX_MEGABYTES} MB and {sheets.MAX_ROWS:,} rows. It needs the "
            "columns slug, name and price, and may have grams and blurb. A row with a known slug "
            "updates that product, where an empty cell changes nothing."
        )
    )

    class Meta:
        model = ProductImport
        fields = ["file"]

    def clean_file(self) -> sheets.Sheet:
        file = self.cleaned_data["file"]
        if file.size > MAX_MEGABYTES * 2**20:
            raise forms.ValidationError(f"The file is over {MAX_MEGABYTES} MB. Split it.")
        self.instance.file_name = file.name
        return sheets.read(file.read())


class PriceField(forms.DecimalField):
    def to_python(self, value: Any) -> Any:
        return amounts.price(value) if value else None


class GramsField(forms.IntegerField):
    def to_python(self, value: Any) -> int | None:
        return super().to_python(amounts.grams(value)) if value else None


class RowForm(forms.ModelForm):  # type: ignore[type-arg]
    """Holds a row to the same rules as a product that is typed into the admin."""

    class Meta:
        model = Product
        fields = sheets.COLUMNS
        field_classes = {"price": PriceField, "grams": GramsField}

    def validate_unique(self) -> None:
        """A known slug is no error: the row updates that product."""

    def reason(self) -> str:
        return " ".join(
            f"{name.title()} “{self.data[name][:40]}”: {errors[0]}"
            if name in self.data
            else f"The {name} is empty."
            for name, errors in self.errors.items()
        )
