from django.db import migrations

from porch_django.models.columns import SparseIndex
from porch_django.models.operations import AddIndexOnline


class Migration(migrations.Migration):
    atomic = False  # So it stands alone, and can run again if it is interrupted.

    dependencies = [("porch", "0011_batches")]

    operations = [
        AddIndexOnline("job", SparseIndex(fields=["batch_id", "state"], name="wf_jobs_batch"))
    ]
