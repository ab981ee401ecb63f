import copy
import pickle
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured

from porch_django.jobs import job
from porch_django.queue.definitions import discovery, registry

HANDLER = "from porch_django.jobs import job\n@job\ndef work(): pass\n"


@pytest.fixture
def install(tmp_path, monkeypatch, settings):
    """Installs an app named `found` with these modules, as start-up would."""

    def install(**modules):
        (tmp_path / "found").mkdir()
        for name, code in {"__init__": "", **modules}.items():
            (tmp_path / "found" / f"{name}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "found"]
        return {kind for kind in registry.known() if kind.startswith("found.")}

    monkeypatch.setattr(discovery, "passed_over", {})
    monkeypatch.setattr(registry, "_definitions", registry.known())
    yield install
    for name in [name for name in sys.modules if name.partition(".")[0] == "found"]:
        del sys.modules[name]


def test_jobs_tasks_and_listed_modules_are_imported(install, settings):
    settings.PORCH = {"IMPORTS": ["found.listed"]}
    kinds = install(jobs=HANDLER, tasks=HANDLER, listed=HANDLER, other=HANDLER)
    assert kinds == {"found.jobs.work", "found.tasks.work", "found.listed.work"}


def test_a_tasks_module_that_needs_a_missing_package_is_passed_over(install):
    assert install(jobs=HANDLER, tasks="from no_such_queue.api import task") == {"found.jobs.work"}
    assert discovery.passed_over == {"found.tasks": "no_such_queue"}


@pytest.mark.parametrize(
    "modules",
    [
        {"tasks": "import found.mistyped"},
        {"tasks": "from json import mistyped"},
        {"jobs": "import no_such_queue"},
    ],
)
def test_other_import_errors_stop_the_start(install, modules):
    with pytest.raises(ImportError):
        install(**modules)


@pytest.mark.parametrize("name", ["found.mistyped", "found.tasks.work", "mistyped.tasks"])
def test_a_listed_module_that_is_missing_names_the_setting(install, settings, name):
    settings.PORCH = {"IMPORTS": name}
    with pytest.raises(ImproperlyConfigured, match=f"IMPORTS.*{name}"):
        install(tasks=HANDLER)


@job("discovery.pickled")
def pickled():
    pass


def test_a_handler_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(pickled)) is pickled
    assert copy.deepcopy(pickled) is pickled


def test_a_pickled_copy_keeps_its_options():
    loaded = pickle.loads(pickle.dumps(pickled.using(priority=7)))
    assert (loaded.definition, loaded.prepare().row.priority) == (pickled.definition, 7)
