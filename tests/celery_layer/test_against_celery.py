"""One project, on a real Celery worker and on porch, with only its imports changed."""

import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from porch_django.celery import Celery
from tests.processes import Children, database_url, free_port

pytestmark = pytest.mark.slow

PRODUCT = Path(__file__).parent / "product"


def copy_product(folder, package):
    (folder / "product").mkdir(parents=True)
    for source in PRODUCT.glob("*.py"):
        text = source.read_text().replace("from celery", f"from {package}")
        (folder / "product" / source.name).write_text(text)
    return folder


def test_a_project_sees_the_same_on_both(transactional_db, tmp_path, run_dir):
    if not (find_spec("celery") and shutil.which("redis-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Celery and redis-server")
    theirs = copy_product(tmp_path / "on-celery", "celery")
    ours = copy_product(tmp_path / "on-porch", "porch_django.celery")
    port = free_port()
    env = {
        "CELERY_BROKER_URL": None,
        "CELERY_RESULT_BACKEND": None,
        "DATABASE_URL": database_url(),
        "DJANGO_SETTINGS_MODULE": "product.settings",
        "PRODUCT_BROKER": f"redis://127.0.0.1:{port}",
        "PRODUCT_RUN_DIR": run_dir,
    }
    with Children(tmp_path, env) as children:

        def python(folder, command):
            return children.start(sys.executable, "-m", *command.split(), cwd=folder)

        options = "--bind", "127.0.0.1", "--port", port, "--save", ""
        children.start("redis-server", *options, cwd=tmp_path).wait_for_log("Ready to accept")
        # One process: with two, a retry may start before on_retry is called.
        worker = python(
            theirs,
            "celery -A product worker -c 1 -Q celery,other -l info --without-mingle",
        )
        python(ours, "django runjobs --queues celery,other")
        observers = [python(ours, "product.observe porch")]
        worker.wait_for_log(" ready.")
        observers.append(python(theirs, "product.observe celery"))
        assert [observer.wait() for observer in observers] == [0, 0]

    expected, seen = (json.loads((side / "seen.json").read_text()) for side in (theirs, ours))
    assert seen["direct"] == expected.pop("direct")
    for part, cases in expected.items():
        assert seen[part].keys() == cases.keys()
        for name, case in cases.items():
            assert seen[part][name] == case, f"{part}: {name}"
    states = {case[0] for case in expected["worker"].values()}
    assert states >= {"SUCCESS", "FAILURE", "RETRY", "REVOKED", "PENDING", "PROGRESS"}
    assert len(expected["ticks"]) == 7


def test_a_setting_fares_the_same_by_its_old_name():
    def fate(name):
        app = Celery()
        try:
            app.config_from_object({name: {"a": {}}}, namespace="CELERY")
        except ImproperlyConfigured:
            return "refused"
        return [app.conf.get(key) for key in ("task_always_eager", "task_default_queue")]

    old_names = pytest.importorskip("celery.app.defaults")._TO_NEW_KEY
    fates = {old: (fate(old), fate(f"CELERY_{new.upper()}")) for old, new in old_names.items()}
    assert {old: pair for old, pair in fates.items() if pair[0] != pair[1]} == {}
    assert fates["CELERYD_TASK_TIME_LIMIT"][0] == "refused"
