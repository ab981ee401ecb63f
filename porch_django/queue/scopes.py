"""What code may reach under django-tenants: in a tenant's schema, only what that tenant made."""

from django.db.models import QuerySet

from porch_django.models import Job
from porch_django.queue import middleware
from porch_django.queue.codec import payloads
from porch_django.support import tenants


def confined_to() -> str | None:
    """The caller's schema. None in the public one and without django-tenants, which reach all."""
    schema = tenants.current_schema()
    return None if schema == tenants.public_schema() else schema


def reaches(stored_meta: str | None) -> bool:
    schema = confined_to()
    try:
        return schema is None or middleware.scope_of(stored_meta) == schema
    except payloads.BadPayload:
        return False


def reachable(jobs: QuerySet[Job]) -> QuerySet[Job]:
    """For a few jobs: in a tenant's schema it reads each one's meta."""
    if confined_to() is None:
        return jobs
    return jobs.filter(pk__in=[pk for pk, meta in jobs.values_list("pk", "meta") if reaches(meta)])
