import os
import subprocess
import sys

from tests.processes import database_url


def test_a_reader_that_has_gone_causes_no_traceback(transactional_db):
    reader, writer = os.pipe()
    os.close(reader)
    environment = {"DJANGO_SETTINGS_MODULE": "tests.settings", "DATABASE_URL": database_url()}
    command = [sys.executable, "-m", "django", "porch", "stuck"]
    done = subprocess.run(
        command, env=os.environ | environment, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
