"""Putting an attempt in the django-tenants schema that enqueued its job."""

import time
from collections.abc import Callable

from django.db import Error

from porch_django.db import dialects
from porch_django.queue import middleware
from porch_django.queue.attempts import Attempt, GiveUp
from porch_django.runner.execution.atomic import DatabaseUnavailable
from porch_django.support import tenants

Activate = Callable[[tenants.Tenant], None]


def enter(attempt: Attempt, activate: Activate) -> None:
    """Not a middleware, since signal receivers run outside those and need the schema too."""
    activate(None)
    schema = middleware.scope_of(attempt.claim.meta)
    if schema in ("", tenants.public_schema()):
        return
    began = time.monotonic()
    try:
        tenant = tenants.find(schema)
    except Error as error:
        if dialects.is_disconnect(error):
            raise DatabaseUnavailable from error
        raise
    if tenant is None:
        raise GiveUp(
            f"The tenant {schema!r} is gone: its row or its schema is missing. The job did not "
            "run. Restore the tenant and retry the job, or discard it."
        )
    activate(tenant)
    attempt.start_by += time.monotonic() - began
