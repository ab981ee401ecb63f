"""porch's pages in Django's admin. Importing this puts them on the default site."""

from django.contrib import admin

from porch_django.admin.batches.batch_admin import BatchAdmin
from porch_django.admin.flags.flag_admin import FlagAdmin
from porch_django.admin.jobs.job_admin import JobAdmin
from porch_django.admin.overview.overview_admin import Overview, OverviewAdmin
from porch_django.admin.results import ResultAdmin
from porch_django.admin.schedules import ScheduleAdmin
from porch_django.models import Batch, Flag, Job, KeptResult, Schedule

__all__ = ["register"]


def register(site: admin.AdminSite) -> None:
    """Put all of porch's pages on a site. A page that it already has is left as it is."""
    for model, page in (
        (Overview, OverviewAdmin),
        (Job, JobAdmin),
        (Batch, BatchAdmin),
        (Schedule, ScheduleAdmin),
        (KeptResult, ResultAdmin),
        (Flag, FlagAdmin),
    ):
        if not site.is_registered(model):
            site.register(model, page)


register(admin.site)
