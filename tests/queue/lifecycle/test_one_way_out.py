import re
from pathlib import Path

import porch_django

ENDS_A_JOB = re.compile(r'db\.delete\b|DELETE (wf_jobs )?FROM wf_jobs|"state": State\.FAILED')


def test_only_one_module_deletes_a_job_or_fails_it_for_good():
    root = Path(porch_django.__file__).parent
    enders = [path.name for path in root.rglob("*.py") if ENDS_A_JOB.search(path.read_text())]
    assert enders == ["finish.py"]
