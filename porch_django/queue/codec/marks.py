"""A payload's own note of which arguments to mask, which outlasts its handler.

It comes first, under the reserved key, so that it is in a payload that is cut short too.
"""

import json
import re
from collections.abc import Set

from django.utils.encoding import force_str

from porch_django.queue.codec.tags import SENSITIVE, TAG

_MARK = re.compile(rf'\{{"{re.escape(TAG)}":\{{"{SENSITIVE}":\[([^\]]*)\]\}},?')


def read(payload: str | bytes) -> set[str]:
    """The arguments' names. "*" is every argument."""
    mark = _MARK.match(force_str(payload, errors="replace"))
    try:
        return set(map(str, json.loads(f"[{mark[1]}]"))) if mark else set()
    except (ValueError, RecursionError):
        return {"*"}


def add(payload: str, names: Set[str]) -> str:
    if not names:
        return payload
    old = _MARK.match(payload)
    rest = (payload[old.end() :] if old else payload.lstrip()[1:]).lstrip()
    mark = json.dumps({TAG: {SENSITIVE: sorted(names | read(payload))}}, separators=(",", ":"))
    return mark[:-1] + ("" if rest.startswith("}") else ",") + rest
