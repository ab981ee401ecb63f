"""Everything that users' code can call or name, one line each."""

import argparse
import dataclasses
import enum
import inspect
from importlib import import_module

from django.contrib import admin
from django.core.management import BaseCommand, load_command_class
from django.db.models import Model
from django.urls import reverse

from porch_django import conf
from porch_django.queue.options import Options

MODULES = (
    *("admin", "cache", "flags", "gunicorn", "jobs", "models"),
    *("openfeature", "runner", "signals", "task_backend", "testing"),
)
_MADE_BY_PORCH = ("CurrentJob", "DeclaredFlag", "Handler")
# The rest are porch's own bookkeeping, which a migration may reshape.
_COLUMNS = {
    "Job": "id kind payload attempts not_before state queue priority crashes errors",
    "Flag": "id name on percent actors segments description",
    "FlagChange": "id name changed_at changed_by before after",
}
_DJANGOS_FLAGS = {action.dest for action in BaseCommand().create_parser("", "")._actions}


def lines():
    for module in (import_module(f"porch_django.{name}") for name in MODULES):
        for name in module.__all__:
            yield from _describe(f"{module.__name__.partition('.')[2]}.{name}", vars(module)[name])
    yield from (f"@job({f.name}={_shown(f.default)})" for f in dataclasses.fields(Options))
    for field in dataclasses.fields(conf.Settings):
        yield f"PORCH[{field.name.upper()}] = {field.default!r}"
    for command in ("runjobs", "porch"):
        parser = argparse.ArgumentParser()
        load_command_class("porch_django", command).add_arguments(parser)
        yield from _flags(f"manage.py {command}", parser)
    for model in admin.site._registry:
        if model._meta.app_label == "porch":
            yield reverse(f"admin:porch_{model._meta.model_name}_changelist")


def _describe(path, value):
    if not inspect.isclass(value):
        yield path + (_signature(value) if callable(value) else "")
    elif issubclass(value, Model):
        yield f"{path} in {value._meta.db_table}"
        columns = _COLUMNS.get(value.__name__, "").split()
        yield from (f"{path}.{f.name}" for f in value._meta.fields if f.name in columns)
    elif issubclass(value, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in value)
    else:
        yield path
        yield from (f"{path}.{name}" for name in inspect.get_annotations(value) if name[0] != "_")
        special = ["__call__"] if value.__name__ in _MADE_BY_PORCH else ["__call__", "__init__"]
        for owner in (c for c in value.__mro__ if c.__module__.startswith("porch_django")):
            for name, member in vars(owner).items():
                if inspect.isfunction(member) and (name[0] != "_" or name in special):
                    yield f"{path}.{name}{_signature(member)}"
                elif name[0] != "_" and not dataclasses.is_dataclass(value):
                    yield f"{path}.{name}"


def _signature(function):
    """With no annotations, whose text changes with Python's version."""
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else _Text(p.default))
        for p in inspect.signature(function).parameters.values()
    ]
    return f"{inspect.Signature(parameters)}{' async' * inspect.iscoroutinefunction(function)}"


class _Text:
    def __init__(self, value):
        self.text = _shown(value)

    def __repr__(self):
        return self.text


def _shown(value):
    return repr(value) if isinstance(value, int | float | str | tuple | None) else "..."


def _flags(path, parser):
    yield path
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, subparser in action.choices.items():
                yield from _flags(f"{path} {name}", subparser)
        elif action.dest not in _DJANGOS_FLAGS:
            yield from (f"{path} {flag}" for flag in action.option_strings or [action.dest.upper()])
