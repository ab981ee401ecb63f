"""The README's code, in a new project."""

import shutil
import tarfile

import pytest

from tests.release.newcomer import ROOT, Newcomer, blocks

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
    reader = Newcomer(tmp_path, run_dir)
    settings, jobs, usage = (
        t for language, t in blocks(ROOT / "README.md") if language == "python"
    )
    reader.python("-m", "django", "startproject", "mysite", ".")
    reader.python("manage.py", "startapp", "shop")
    reader.save(settings)
    reader.save(jobs)
    reader.python("manage.py", "migrate")

    assert reader.shell(usage) == "True\nhello\n"
    assert reader.python("manage.py", "runjobs", "--once") == "Order 7 is confirmed\n"
    seen = reader.shell(OPEN_THE_ADMIN)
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
