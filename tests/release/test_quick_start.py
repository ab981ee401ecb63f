"""The README's code, in a new project. QUICK_START_PYTHON names another installation to try."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

OPEN_THE_ADMIN = """
import re
from django.contrib.auth.models import User
from django.contrib.staticfiles import finders
from django.test import Client

client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("admin"))
pages = set(re.findall(r'href="(/admin/porch/[^"]+)"', client.get("/admin/").text))
for page in sorted(pages):
    response = client.get(page, follow=True)
    assert response.status_code == 200, page
    for name in re.findall(r'"/static/(porch/[^"]+)"', response.text):
        assert finders.find(name), name
        print(name)
    print(page)
"""


def test_the_quick_start_reaches_a_job_a_flag_and_a_cache_hit(tmp_path):
    installed = os.environ.get("QUICK_START_PYTHON")
    env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path)}
    if not installed:
        env["PYTHONPATH"] = str(ROOT)

    def python(*args):
        warnings = ["-W", "error::DeprecationWarning", "-W", "error::PendingDeprecationWarning"]
        command = [installed or sys.executable, *warnings, *args]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "WARNING" not in done.stderr
        return done.stdout

    readme = (ROOT / "README.md").read_text()
    settings, jobs, usage = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    python("-m", "django", "startproject", "mysite", ".")
    python("manage.py", "startapp", "shop")
    with (tmp_path / "mysite/settings.py").open("a") as file:
        file.write(settings)
    (tmp_path / "shop/jobs.py").write_text(jobs)
    python("manage.py", "migrate")

    assert python("manage.py", "shell", "-v0", "-c", usage) == "True\nhello\n"
    assert python("manage.py", "runjobs", "--once") == "Order 7 is confirmed\n"
    seen = python("manage.py", "shell", "-v0", "-c", OPEN_THE_ADMIN)
    assert all(part in seen for part in ("/admin/porch/job/", "/admin/porch/flag/", ".css"))
