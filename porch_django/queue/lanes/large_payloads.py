"""A claim brings only small payloads with it. The others are weighed before they are read."""

from collections.abc import Sequence

from django.utils.encoding import force_bytes

from porch_django.db.base import Dialect
from porch_django.queue.claims import Claim
from porch_django.queue.definitions.definition import Definition

_SMALL_BYTES = 32 * 2**10


class Allowance:
    """The bytes of payloads that one claim may read. The last job may go past it."""

    def __init__(self, size: int) -> None:
        self._left = size
        self.largest: dict[Definition, int] = {}  # For each kind that had large payloads.

    def __bool__(self) -> bool:
        return self._left > 0

    def small(self, count: int) -> int:
        """The size of which this many are sure to fit."""
        return min(self._left // count, _SMALL_BYTES)

    def load(self, db: Dialect, claims: Sequence[Claim]) -> int:
        """Read the payloads that were left out, in order, and return how many claims fit."""
        if not (large := [claim.id for claim in claims if claim.payload is None]):
            self._left -= sum([len(claim.payload) for claim in claims])
            return len(claims)
        sizes, count = db.payload_sizes(large), 0
        for claim in claims:
            if claim.payload is None:
                size = sizes.get(claim.id, 0)
                self.largest[claim.definition] = max(size, self.largest.get(claim.definition, 1))
            else:
                size = len(claim.payload)
            if self:
                count += 1
                self._left -= size
        wanted = {claim.id: claim for claim in claims[:count] if claim.payload is None}
        for job_id, payload in db.payloads({pk: sizes[pk] for pk in wanted if pk in sizes}):
            # As text, one emoji would make every character take four bytes.
            wanted[job_id].payload = force_bytes(payload)
        # A row is gone only if this runner froze, and another ran the job.
        return next((n for n, claim in enumerate(claims[:count]) if claim.payload is None), count)
