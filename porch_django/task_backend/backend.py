"""The backend's class, with its options and checks.

`@task` loads this, perhaps before the apps are ready, so it imports the models only on use.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from uuid import UUID

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import cached_property

from porch_django.queue.definitions import names, registry
from porch_django.queue.definitions.options import whole_number
from porch_django.support import numbers
from porch_django.task_backend import packages
from porch_django.task_backend.packages import PRIMARY, Package


class TaskBackend(PRIMARY.backend_class):  # type: ignore[misc, name-defined]
    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    @cached_property
    def _package(self) -> Package:
        """Each package makes its own instance of a backend, and doesn't say who is asking."""
        return next((p for p in packages.in_use() if p.backends[self.alias] is self), PRIMARY)

    @property
    def task_class(self) -> Any:
        return self._package.task_class

    @property
    def max_attempts(self) -> int:
        value = self.options.get("MAX_ATTEMPTS", 1)
        try:
            return whole_number(numbers.count(value), "it")
        except ValueError:
            raise ImproperlyConfigured(
                f"TASKS[{self.alias!r}]['OPTIONS']['MAX_ATTEMPTS'] is {value!r}. "
                "Use a whole number, 1 or more."
            ) from None

    def validate_task(self, task: Any) -> None:
        package = packages.of(task) or self._package
        package.backend_class.validate_task(self, task)
        try:
            registry.check_name(task.queue_name, "queue name")
            names.check(names.task_kind(task.module_path), "kind")
        except (TypeError, ValueError) as error:
            raise package.invalid_task(error) from None

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """One INSERT, inside the caller's transaction."""
        from porch_django.task_backend import producing  # noqa: PLC0415

        self.validate_task(task)
        package = packages.of(task) or self._package
        result = producing.insert(package, self.alias, task, args, kwargs)
        package.signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str | UUID) -> Any:
        from porch_django.task_backend import producing  # noqa: PLC0415

        return producing.fetch(self._package, result_id)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        # Where both packages run their checks, one report is enough.
        return list(self._problems()) if self._package is PRIMARY else []

    def _problems(self) -> Iterator[checks.CheckMessage]:
        where = f"TASKS[{self.alias!r}]"
        try:
            self.max_attempts  # noqa: B018 (reading it checks it)
        except ImproperlyConfigured as error:
            yield checks.Error(str(error), id="porch.E101")
        for queue in sorted(self.queues, key=str):
            try:
                registry.check_name(queue, "queue name")
            except (TypeError, ValueError) as error:
                yield checks.Error(f"{where}['QUEUES']: {error}", id="porch.E102")
        for key in sorted(self.options.keys() - {"MAX_ATTEMPTS"}, key=str):
            yield checks.Warning(
                f"{where}['OPTIONS'] has the key {key!r}, which porch ignores.",
                hint="The only option is 'MAX_ATTEMPTS'.",
                id="porch.W101",
            )
