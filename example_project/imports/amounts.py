"""Numbers as people write them. One that could be read in two ways is refused."""

import re
from decimal import Decimal

from django.core.exceptions import ValidationError

_AMBIGUOUS = re.compile(r"0*[1-9]\d{0,2}[.,]\d{3}")
_SCIENTIFIC = re.compile(r"\d[.,]?\d*[eE][+-]?\d+")
_NUMBER = re.compile(
    r"""
    (?P<whole>
        \d+
        | (?=[.,]\d)  # Nothing, as in .50
        | [1-9]\d{0,2} (?P<thousands>[.,'\u2019\ ]) \d{3} (?:(?P=thousands)\d{3})*
    )
    (?: (?!(?P=thousands)) [.,] (?P<fraction>\d+) )?
    """,
    re.VERBOSE,
)
_DOLLARS = re.compile(r"^(US\$|USD|\$) ?| ?(USD|\$)$", re.IGNORECASE)


def price(text: str) -> Decimal:
    return _number(_DOLLARS.sub("", text), "an amount of dollars, such as 14.50 or 14,50")


def grams(text: str) -> Decimal:
    return _number(text.removesuffix("g").strip(), "a number of grams, such as 250")


def _number(text: str, wanted: str) -> Decimal:
    if _AMBIGUOUS.fullmatch(text):
        raise ValidationError(
            f"The “{text[-4]}” could mark thousands or decimals. "
            "Write it with no thousands separator, and at most two decimals."
        )
    if _SCIENTIFIC.fullmatch(text):
        raise ValidationError("Scientific notation may be rounded. Format the column as a number.")
    if not (match := _NUMBER.fullmatch(text)):
        raise ValidationError(f"Write {wanted}.")
    whole, fraction = re.sub(r"\D", "", match["whole"]), (match["fraction"] or "").rstrip("0")
    return Decimal(f"{whole}.{fraction}")
