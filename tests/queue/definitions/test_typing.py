import re

import pytest

SOURCE = """
from porch_django.jobs import job

@job("confirm", atomic=True)
def confirm(order_id: int) -> None: ...

@job
async def ping(host: str) -> None: ...

confirm.enqueue(order_id=1)
ping.using(delay=1).enqueue("a")
confirm.enqueue(order_id="1")  # arg-type
confirm.using(priority=1).enqueue()  # call-arg
ping.enqueue("a", port=1)  # call-arg
"""


@pytest.mark.slow
def test_mypy_rejects_a_wrong_argument_to_enqueue(tmp_path):
    api = pytest.importorskip("mypy.api")
    options = ["--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    report = api.run([*options, "-c", SOURCE])[0]
    found = re.findall(r"^<string>:(\d+): error: .*\[([a-z-]+)\]$", report, re.MULTILINE)
    lines = enumerate(SOURCE.splitlines(), 1)
    assert found == [(str(n), line.split("# ")[1]) for n, line in lines if "# " in line]
