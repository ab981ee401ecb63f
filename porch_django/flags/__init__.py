"""Feature flags that are read from memory and changed in the database."""

from porch_django.flags.declaring import DeclaredFlag, declare, segment
from porch_django.flags.reading import ais_on, is_on
from porch_django.flags.views import required
from porch_django.flags.visitors import VisitorMiddleware
from porch_django.flags.writing import aset, set
from porch_django.values.flag_state import FlagState

__all__ = [
    "DeclaredFlag",
    "FlagState",
    "VisitorMiddleware",
    "ais_on",
    "aset",
    "declare",
    "is_on",
    "required",
    "segment",
    "set",
]
