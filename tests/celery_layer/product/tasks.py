import json
import time
from pathlib import Path

from celery import Task, shared_task
from celery.exceptions import MaxRetriesExceededError
from celery.schedules import crontab

from .app import app


def note(task_id, *event):
    with Path(f"{task_id}.events").open("a") as file:
        file.write(json.dumps(repr(event)) + "\n")


def shown(value):
    """Only the wording of the library's own errors may differ."""
    is_its_own = isinstance(value, Exception) and "celery" in type(value).__module__
    return type(value).__name__ if is_its_own else repr(value)


class Noting(Task):
    def __call__(self, *args, **kwargs):
        request = self.request
        note(request.id, "call", args, kwargs, request.retries, request.called_directly)
        return super().__call__(*args, **kwargs)

    def before_start(self, task_id, args, kwargs):
        note(task_id, "before_start", list(args), kwargs)

    def on_success(self, retval, task_id, args, kwargs):
        note(task_id, "on_success", retval, list(args), kwargs)

    def on_retry(self, exc, task_id, args, kwargs, einfo):
        note(task_id, "on_retry", shown(exc), self.request.retries)

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        note(task_id, "on_failure", shown(exc), einfo.type.__name__, "Traceback" in str(einfo))

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        note(task_id, "after_return", status, shown(retval), einfo)


class Declined(Exception):
    pass


@shared_task(base=Noting)
def echo(first, /, *rest, **named):
    return first, rest, named


@app.task(base=Noting, name="sums.add", queue="other")
def add(x, y=10):
    return x + y


@shared_task(base=Noting)
def fail(name, *args):
    raise {"key": KeyError, "value": ValueError, "own": Declined}[name](*args)


@shared_task(base=Noting, bind=True, max_retries=2, default_retry_delay=0)
def retry_until(self, retries, exc=False, **options):
    if self.request.retries < retries:
        raise self.retry(exc=Declined("not yet") if exc else None, **options)
    return self.request.retries


@shared_task(base=Noting, bind=True, max_retries=1)
def give_up_politely(self):
    try:
        self.retry(countdown=0)
    except MaxRetriesExceededError:
        return "gave up"


@shared_task(base=Noting, bind=True)
def count_down(self, left):
    if left:
        self.retry(kwargs={"left": left - 1}, countdown=0)
    return self.request.retries


@shared_task(base=Noting, bind=True)
def catch_own_retry(self):
    try:
        if not self.request.retries:
            self.retry(countdown=0.5)
    except Exception:
        return "caught"
    return "second run"


@shared_task(
    base=Noting, autoretry_for=(LookupError,), retry_kwargs={"max_retries": 2, "countdown": 0}
)
def autoretry(name):
    fail.run(name, "again")


@shared_task(base=Noting, autoretry_for=(Declined,), retry_backoff=100, retry_jitter=False)
def retry_much_later():
    raise Declined("busy")


@shared_task(base=Noting, bind=True)
def outlast(self, wait):
    self.retry(countdown=wait)


@shared_task(base=Noting)
def nest(x):
    return add(x), add.apply([x, 1]).result


class Clumsy(Noting):
    def on_success(self, *args):
        raise Declined("in a hook")


@shared_task(base=Clumsy)
def break_a_hook():
    return "done"


@shared_task(base=Noting, ignore_result=True)
def ignored():
    return "lost"


@shared_task(bind=True)
def report(self):
    self.update_state(state="PROGRESS", meta={"done": (1, 2), 3: b"x"})
    while not Path("go on").exists():
        time.sleep(0.01)
    return "reported"


@app.on_after_finalize.connect
def add_schedules(sender, **kwargs):
    sender.add_periodic_task(crontab(0, 4), add.s(1, y=2))
