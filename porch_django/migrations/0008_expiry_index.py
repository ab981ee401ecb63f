from django.db import migrations

from porch_django.models.columns import SparseIndex
from porch_django.models.operations import AddIndexOnline


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("porch", "0007_job_context")]

    operations = [
        AddIndexOnline("job", SparseIndex(fields=["expires_at"], name="wf_jobs_expires_at"))
    ]
