"""A pretend parcel carrier. A real shop would call its carrier's API here."""

from uuid import UUID


def book(*, idempotency_key: UUID, grams: int) -> str:
    """Returns a tracking code, and the same one for the same key."""
    service = "PARCEL" if grams <= 20_000 else "FREIGHT"
    return f"{service}-{idempotency_key.hex[:8].upper()}"
