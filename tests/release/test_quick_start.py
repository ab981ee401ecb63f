"""The README's code, in a new project. QUICK_START_PYTHON names another installation to try."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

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


def test_the_quick_start_reaches_a_job_a_flag_and_a_cache_hit(tmp_path, run_dir):
    installed = os.environ.get("QUICK_START_PYTHON")
    env = {"PATH": os.environ["PATH"], "TMPDIR": str(run_dir)}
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


def test_the_sdist_leaves_out_what_lies_around_in_a_checkout(tmp_path, monkeypatch):
    build = pytest.importorskip("hatchling.build")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    strays = {"example_project/data/secret_key", "notes.txt", ".env"}
    for name in (*strays, "porch_django/__init__.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    with tarfile.open(build.build_sdist(str(tmp_path))) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    assert "porch_django/__init__.py" in packed
    assert not packed & strays
