"""What Celery has and this layer lacks, each with what to use."""

from collections.abc import Iterable
from typing import NoReturn

_ADVICE = {
    "chain link": "Use porch_django.steps, or call the next task's delay() at the end of this one",
    "chord GroupResult ResultSet": "Use a Batch of porch_django.jobs",
    "canvas group chunks map starmap": "Call delay() for each, or use a Batch of porch_django.jobs",
    "apply_async_on_commit": "Use apply_async(), which commits with your transaction",
    "contrib": "Use Task, which has delay_on_commit",
    "signature subtask si set delay apply_async": "Call the task's own delay() or apply_async()",
    "retry retry_policy connection producer": "Remove it: there is no broker to reach",
    "traceback date_done": "Use porch_django.jobs.result(id)",
    "link_error": "Use Task.on_failure",
    "signals": "Use Task's hooks, porch_django.signals or job middleware",
    "current_app": "Import your project's app",
    "current_task": "Use bind=True",
    "states": 'Use the text, such as "SUCCESS"',
    "utils get_task_logger": "Use logging.getLogger(__name__)",
    "Ignore": "Return from the task",
    "Reject": "Raise self.retry()",
    "SoftTimeLimitExceeded TimeLimitExceeded": (
        "A thread can't be interrupted: have the task check porch_django.jobs.current().cancelled"
    ),
    "solar schedule relative": "Use crontab(), a number of seconds or a timedelta",
    "task_id": "Store the id of the result that the call returns",
    "headers shadow": "Pass an argument, or use job middleware",
    "exchange routing_key": "Use queue",
    "serializer task_serializer compression pydantic": "Pass what JSON can hold",
    "track_started task_track_started": 'Call self.update_state(state="STARTED")',
    "dont_autoretry_for throws": "Catch the exception in the task",
    "reject_on_worker_lost": "Remove it: a task always runs again after a crash",
    "store_errors_even_if_ignored task_store_errors_even_if_ignored": (
        "Remove it: a failed job stays in the admin"
    ),
    "typing Request Strategy acks_on_failure_or_timeout resultrepr_maxsize": "Remove it",
    "task_acks_on_failure_or_timeout task_acks_on_failure task_acks_on_timeout": "Remove it",
    "task_inherit_parent_priority task_allow_error_cb_on_chord_header": "Remove it",
    "task_store_eager_result": 'Use PORCH["EAGER"] in place of task_always_eager',
    "push_request pop_request": "Use apply(task_id=..., retries=...)",
    "register_task": "Use @app.task(base=...)",
    "inspect ping purge": "Use the admin or `manage.py porch`",
    "forget": 'Results go after PORCH["RESULT_RETENTION"]',
    "imports include": 'List the modules in PORCH["IMPORTS"]',
    "beat_scheduler": "Remove it, and keep run-time schedules with porch_django.schedules",
    "enable_utc": "Remove it, and set timezone",
    "task_annotations task_time_limit task_soft_time_limit task_ignore_result "
    "task_default_rate_limit task_default_priority task_cls": (
        "Set the option on each task, or on a class that they name as their base"
    ),
}
ADVICE = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def message(what: str, name: str, known: Iterable[str] = ()) -> str:
    choices = ", ".join(sorted(known))
    otherwise = f"Use {choices}" if choices else "See porch's docs/reference/celery.md"
    advice = ADVICE.get(name) or otherwise
    return f"porch_django.celery has no {what} {name!r}. {advice}."


def check_options(what: str, given: Iterable[str], known: Iterable[str] = ()) -> None:
    if unknown := set(given).difference(known):
        raise TypeError(message(what, min(unknown), known))


def missing_import(name: str) -> NoReturn:
    # `from ... import` would replace an AttributeError's text with its own.
    raise (ImportError if name in ADVICE else AttributeError)(message("name", name))


class MissingModules:
    """The last finder that an import asks, so that `celery.signals` gets its advice too."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        package, _, module = name.rpartition(".")
        if package == __package__:
            raise ImportError(message("name", module), name=name)


class Refusing:
    def __getattr__(self, name: str) -> NoReturn:
        owner = next(cls for cls in type(self).__mro__ if Refusing in cls.__bases__)
        raise AttributeError(message(f"{owner.__name__} attribute", name))
