"""Runs the Python blocks of the pages that it is given, and prints each page's error as JSON.

A page's blocks run in order, as one module. Then its functions, handlers and tests are called.
Each page has a fork to itself, with a new database in memory and none of another's handlers.
"""

import ast
import asyncio
import builtins
import dis
import inspect
import json
import os
import sys
import traceback
import unittest
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType

import django
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.cache import caches
from django.core.management import call_command
from django.http import Http404, HttpResponse
from django.test import override_settings
from django.urls import path
from django.utils.module_loading import import_string

from porch_django.jobs import Batch, Handler
from porch_django.testing import drain
from tests import settings as test_settings
from tests.release.newcomer import blocks

# Functions that only their caller can give what they need. Their names are still checked.
NOT_CALLED = {"application", "charge_failed"}

urlpatterns = [path("", lambda request: HttpResponse("Sale"))]


def set_up(folder):
    values = {name: value for name, value in vars(test_settings).items() if name.isupper()}
    values["DATABASES"] = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
    values |= {"ROOT_URLCONF": __name__, "ALLOWED_HOSTS": ["testserver"]}
    values["INSTALLED_APPS"] = [app for app in values["INSTALLED_APPS"] if app != "tests.app"]
    settings.configure(**values, BACKUP_DIR=folder, METRICS_TOKEN="only-for-tests")
    django.setup()
    call_command("migrate", verbosity=0)
    world = import_module("tests.release.world")
    sys.modules.update(world.MODULES)
    return world.build()


def run_page(page, world):
    module = sys.modules["shop.jobs"] = ModuleType("shop.jobs")
    sys.modules["shop"] = ModuleType("shop")
    names = vars(module)
    names.update(world, INSTALLED_APPS=[], MIDDLEWARE=[], DATABASES={"default": {}})
    for language, text in blocks(page):
        if language == "python":
            lines_above = page.read_text().partition(text)[0].count("\n")
            if django.VERSION < (6, 0):
                text = text.replace("from django.tasks ", "from django_tasks ")
            tree = ast.parse("\n" * lines_above + text, page)
            code = compile(tree, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            finish(eval(code, names))
            check_names(code, names)
            check_calls(tree, names)
            use_settings(names)
            for node in tree.body:
                if hasattr(node, "decorator_list") and node.name not in NOT_CALLED:
                    call(names[node.name], world)


def finish(value):
    if inspect.iscoroutine(value):
        async_to_sync(asyncio.wait_for)(value, None)


def check_names(code, names):
    """Also in the branches that no call takes."""
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL":
            assert name in names or hasattr(builtins, name), f"Nothing defines or imports {name}."
        elif isinstance(name, CodeType):
            check_names(name, names)


def check_calls(tree, names):
    """Each call of a global, or of its attributes, must fit the signature."""

    def find(node):
        if isinstance(node, ast.Attribute) and (owner := find(node.value)) is not None:
            return getattr(owner, node.attr)
        return names.get(node.id) if isinstance(node, ast.Name) and node.id not in local else None

    local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (function := find(node.func)) is not None:
            if isinstance(function, type) and function.__init__ is Exception.__init__:
                continue  # It has no signature.
            if str(getattr(function, "__module__", "")).startswith("porch_django"):
                keywords = {keyword.arg: None for keyword in node.keywords}
                inspect.signature(function).bind(*node.args, **keywords)


def use_settings(names):
    shown = ("PORCH", "CACHES", "TASKS", "SESSION_ENGINE")
    if changed := {name: names.pop(name) for name in shown if name in names}:
        override_settings(**changed).enable()
        call_command("check", "--no-color", stdout=sys.stderr)
        caches.all()
    for dotted in (*names["MIDDLEWARE"], *changed.get("PORCH", {}).get("JOB_MIDDLEWARE", ())):
        import_string(dotted)


def call(defined, world):
    if isinstance(defined, type):
        if issubclass(defined, unittest.TestCase):
            tests = unittest.defaultTestLoader.loadTestsFromTestCase(defined)
            assert unittest.TextTestRunner().run(tests).wasSuccessful()
    elif isinstance(defined, Handler) or inspect.isfunction(defined):
        arguments = {}
        for name, parameter in inspect.signature(defined).parameters.items():
            sort = parameter.annotation
            made = {int: 1, str: "text", bool: True}.get(sort, world.get(name, 1))
            arguments[name] = next(iter(sort)) if hasattr(sort, "__members__") else made
        if not isinstance(defined, Handler):
            with suppress(Http404):  # A view behind a flag.
                finish(defined(**arguments))
        elif "current().batch" in inspect.getsource(defined):
            Batch.create("example", [defined.prepare(**arguments)])
        else:
            defined.enqueue(**arguments)
        drain()


def main(folder, *pages):
    world, errors = set_up(Path(folder)), {}
    for page in pages:
        report = Path(folder, "error")
        report.write_text("The page ended its process.")
        if not os.fork():
            os.dup2(2, 1)
            try:
                run_page(Path(page), world)
                report.write_text("")
            except Exception:
                report.write_text(traceback.format_exc())
            os._exit(0)
        os.wait()
        errors[page] = report.read_text()
    print(json.dumps(errors))


if __name__ == "__main__":
    main(*sys.argv[1:])
