"""Query caches that are told to cache everything, in a real project."""

import json
import shutil
import socket
import sys
from contextlib import suppress

import pytest

from tests.processes import Children, database_url, free_port
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

# Reads each model twice, and prints those whose second read made no query.
PROBE = """
import json, django
django.setup()
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from porch_django import flags
from porch_django.management import preflight

preflight.require_tables()  # As each command does. The second time could come from the cache.
preflight.require_tables()
cached = set()
for model in apps.get_models():
    for read in (list, lambda rows: rows.count(), lambda rows: rows.exists()):
        read(model.objects.all())
        with CaptureQueriesContext(connection) as queries:
            read(model.objects.all())
        if not queries:
            cached.add(model._meta.app_label)
answers = []
for on in (True, False):
    flags.set("banner", on)
    answers.append(flags.is_on("banner"))
print(json.dumps([sorted(cached), answers]))
"""


@pytest.fixture
def children(transactional_db, tmp_path):
    with Children(tmp_path, {"DATABASE_URL": database_url()}) as started:
        yield started


def probe(children, folder, run_dir, apps, **settings):
    settings |= {"INSTALLED_APPS": [*apps, "tests.app"], "PORCH": {"RUN_DIR": str(run_dir)}}
    lines = ["from tests.settings import *", *(f"{k} = {v!r}" for k, v in settings.items())]
    (folder / "cached_settings.py").write_text("\n".join(lines))
    env = {"DJANGO_SETTINGS_MODULE": "cached_settings"}
    child = children.start(sys.executable, "-c", PROBE, env=env, cwd=folder)
    assert child.wait() == 0, child.log
    return json.loads(child.log.splitlines()[-1])


def answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.mark.parametrize("order", [1, -1])
def test_cacheops_caches_the_projects_models_and_none_of_porchs(children, tmp_path, run_dir, order):
    pytest.importorskip("cacheops")
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    port = free_port()
    children.start(
        "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=tmp_path
    )
    wait_for(lambda: answers(port))
    everything = {"ops": "all", "timeout": 600}
    settings = {
        "CACHEOPS_REDIS": {"host": "127.0.0.1", "port": port},
        "CACHEOPS": {"*.*": everything, "Porch.Job": everything},
    }
    apps = ["cacheops", "porch_django"][::order]
    assert probe(children, tmp_path, run_dir, apps, **settings) == [["app"], [True, False]]


@pytest.mark.parametrize("order", [1, -1])
def test_cachalot_caches_the_projects_models_and_none_of_porchs(children, tmp_path, run_dir, order):
    pytest.importorskip("cachalot")
    apps = ["cachalot", "porch_django"][::order]
    assert probe(children, tmp_path, run_dir, apps) == [["app"], [True, False]]
