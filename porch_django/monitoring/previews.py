"""A line about arguments or a return value, of which a list has read only the start."""

import re

from django.utils.translation import gettext as _

from porch_django.monitoring import wording
from porch_django.queue import masking
from porch_django.queue.codec import payloads
from porch_django.queue.masking import Masked

HEAD_CHARS = 2000

_TOKEN = re.compile(r'(?P<text>"(?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*)(?P<ended>")?|[][{},]')
_CLOSERS = {"[": "]", "{": "}"}
_TRIES = 4  # A tagged value that was cut has to go whole, and has this many places to cut at.


def call(kind: str, head: str) -> str:
    """A job's arguments."""
    job = Masked(kind, head)
    if len(head) == HEAD_CHARS and job.unreadable and (start := _closed(job.unreadable)):
        return _unfinished(wording.call(Masked(kind, start)))
    return wording.call(job)


def returned(head: str) -> str:
    if len(head) < HEAD_CHARS:
        return wording.returned(head)
    start = _closed(masking.masked_text(head))
    return _unfinished(wording.returned(start)) if start else _("A long value")


def _unfinished(text: str) -> str:
    return f"{text.rstrip('…')}…"


def _closed(cut: str) -> str | None:
    """As much of some JSON as can be read once its text and brackets are closed."""
    cut = cut.removesuffix(f" {masking.STARS}")
    closers, ends = "", []
    for token in _TOKEN.finditer(cut):
        if token[0] in _CLOSERS:
            closers = _CLOSERS[token[0]] + closers
        elif token[0] in "]}":
            closers = closers[1:]
        elif token[0] == ",":
            ends.append((token.start(), closers))
        elif not token["ended"]:
            ends.append((token.end(), f'…"{closers}'))
            break
    for end, closing in ends[: -_TRIES - 1 : -1]:
        try:
            payloads.decode_value(cut[:end] + closing)
        except (ValueError, RecursionError):
            continue
        return cut[:end] + closing
    return None
