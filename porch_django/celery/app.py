"""`Celery`, and the decorators that make tasks."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from types import MappingProxyType, SimpleNamespace
from typing import Any

from django.apps import apps
from django.conf import settings
from django.utils.module_loading import module_has_submodule
from django.views.decorators.debug import sensitive_variables

from porch_django.celery import refusals, schedules, sending
from porch_django.celery.definition import TaskDefinition
from porch_django.celery.result import AsyncResult
from porch_django.celery.settings import Settings
from porch_django.celery.task import Args, Kwargs, Signature, Task, with_autoretry
from porch_django.queue.definitions import names, registry

_OPTIONS = (
    *("name", "queue", "priority", "bind", "base", "expires", "ignore_result", "acks_late"),
    *("max_retries", "default_retry_delay", "autoretry_for", "retry_kwargs", "retry_backoff"),
    *("retry_backoff_max", "retry_jitter", "rate_limit", "time_limit", "soft_time_limit"),
)
# Attributes of a base class that Celery would act on.
_UNREAD = (
    *("dont_autoretry_for", "throws", "track_started", "store_errors_even_if_ignored", "typing"),
    *("exchange", "routing_key", "Request", "Strategy", "acks_on_failure_or_timeout"),
)


class Control(refusals.Refusing):
    def revoke(self, task_id: Any, **options: Any) -> None:
        for one in task_id if isinstance(task_id, list | tuple | set) else [task_id]:
            AsyncResult(str(one)).revoke(**options)


class Loader(refusals.Refusing):
    def import_default_modules(self) -> None:
        """Every process has imported them at start-up."""


class Celery(refusals.Refusing):
    current: "Celery"  # The one made last, to which shared tasks belong.
    Task = Task
    AsyncResult = AsyncResult
    control = Control()
    loader = Loader()

    def __init__(
        self, main: str | None = None, *, broker: Any = None, backend: Any = None, **others: Any
    ) -> None:
        refusals.check_options("option of Celery()", others)
        self.main = main
        self.conf = Settings()
        self._named_alike: dict[str, list[str]] = {}
        self.on_after_configure = self.on_after_finalize = SimpleNamespace(connect=self._connect)
        if broker:
            self.conf.broker_url = broker
        Celery.current = self

    @property
    def tasks(self) -> Mapping[str, Any]:
        known = registry.known().items()
        return MappingProxyType({k: d.task for k, d in known if isinstance(d, TaskDefinition)})

    def config_from_object(
        self, obj: object, *, force: bool = False, namespace: str | None = None
    ) -> None:
        self.conf.read_from(obj, namespace)

    def _connect(self, receiver: Callable[..., Any]) -> Callable[..., Any]:
        registry.after_discovery(lambda: receiver(sender=self))
        return receiver

    def autodiscover_tasks(
        self, packages: Any = None, related_name: str | None = "tasks", force: bool = False
    ) -> None:
        def discover() -> None:
            installed = [config.name for config in apps.get_app_configs()]
            listed: Iterable[str] = packages() if callable(packages) else packages or installed
            for package in listed:
                # porch has imported these. INSTALLED_APPS may also name an AppConfig.
                if related_name == "tasks" and package in (*installed, *settings.INSTALLED_APPS):
                    continue
                module = import_module(package)
                if related_name and module_has_submodule(module, related_name):
                    import_module(f"{package}.{related_name}")

        registry.after_discovery(discover)

    def task(self, function: Any = None, /, **options: Any) -> Any:
        if function is None:
            return functools.partial(self.task, **options)
        return _register(function, {"base": self.Task, **options}, self)

    @sensitive_variables()
    def send_task(self, name: str, args: Args = None, kwargs: Kwargs = None, **options: Any) -> Any:
        return sending.send(sending.new_job(self.conf, name, args or (), kwargs or {}, options))

    def add_periodic_task(
        self,
        schedule: Any,
        sig: Signature | Any,
        args: Args = (),
        kwargs: Kwargs = None,
        name: str | None = None,
        **options: Any,
    ) -> str:
        call = sig if isinstance(sig, Signature) else sig.s()
        args, kwargs = (*(args or ()), *call.args), {**call.kwargs, **(kwargs or {})}
        name = name or schedules.name_of(call.task, args, kwargs, self._named_alike)
        entry = {"task": call.task.name, "schedule": schedule, "options": options}
        entry |= {"args": args, "kwargs": kwargs}
        registry.after_discovery(lambda: self.conf.beat_schedule.update({name: entry}))
        return name


Celery()


def shared_task(function: Any = None, /, **options: Any) -> Any:
    if function is None:
        return functools.partial(shared_task, **options)
    return _register(function, options, property(lambda task: Celery.current))


def _register(function: Any, options: dict[str, Any], app: object) -> Task:
    if not callable(function):
        raise TypeError(f"A task's options go by name. Use name={function!r}.")
    try:
        task = _build(function, options, app)
        task.definition = TaskDefinition(task, function)
        if task.autoretry_for:
            task.run = with_autoretry(task)
        registry.register(task.definition)
    except (TypeError, ValueError) as error:
        raise type(error)(f"The task {registry.path_of(function)}: {error}") from None
    return task


def _build(function: Any, options: dict[str, Any], app: object) -> Task:
    base = options.get("base") or Celery.current.Task
    if not (isinstance(base, type) and issubclass(base, Task)):
        raise TypeError("base must be a subclass of porch_django.celery.Task.")
    if inspect.iscoroutinefunction(function):
        raise TypeError("Celery's tasks are sync. Use @job for an async function.")
    # An option may also set an attribute that the project's own base class has.
    given = [name for name in options if not hasattr(base, name)]
    given += [name for name in _UNREAD if hasattr(base, name)]
    refusals.check_options("task option", given, _OPTIONS)
    run = function if options.get("bind") else staticmethod(function)
    attributes = {
        **options,
        "app": app,
        "run": run,
        "__wrapped__": run,
        "__doc__": function.__doc__,
        "name": options.get("name") or f"{function.__module__}.{function.__name__}",
        "__module__": function.__module__,
    }
    task: Task = type(function.__name__, (base,), attributes)()
    vars(task).update(__name__=function.__name__, __qualname__=function.__qualname__)
    if task.queue is not None:
        names.check(task.queue, "queue name")
    return task
