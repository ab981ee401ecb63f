"""Taking masked arguments out of what the Sentry SDK is about to send."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from sentry_sdk.utils import safe_repr

from porch_django.queue import masked_logs
from porch_django.queue.attempts import Attempt, current_attempt
from porch_django.queue.masking import MASK, STARS, Masked

_DEEPEST = 20
_OWN_TABLE = re.compile(r"\b(wf|porch)_")
# The parts that hold a program's own text. In the rest, a masked 1 is not what a 1 stands for.
_TEXTS = ("message", "logentry", "extra", "request", "user", "fingerprint")
_TEXTS_OF_ENTRY = ("value", "message", "description", "data", "mechanism")
_OWN_CONTEXTS = ("trace", "runtime", "porch")
_OWN_ATTRIBUTES = ("messaging.", "sentry.sdk.", "sentry.segment.", "sentry.trace", "thread.")
# Their frames hold the arguments of the calls that pass through them.
_CARRIERS = (
    "porch_django.",
    "asgiref.",
    "django.views.decorators.debug",
    "django.tasks",
    "django_tasks",
)
_jobs: WeakKeyDictionary[Attempt, Masked] = WeakKeyDictionary()  # Not decoded again for each span.


def _job_with_secrets() -> Masked | None:
    if (attempt := current_attempt.get(None)) is None:
        return None
    if attempt not in _jobs:
        _jobs[attempt] = masked_logs.masked_job(attempt.claim)
    return _jobs[attempt] if _jobs[attempt].hides_anything else None


def mask_event(event: Any) -> None:
    _hide_payloads(event)
    if job := _job_with_secrets():
        _hide_secrets(event, job)


def cover_logs_and_spans(options: dict[str, Any]) -> None:
    """They pass no event processor, so the only way in is to go before the project's own hook."""
    for name in ("before_send_log", "before_send_span"):
        if name in options and not isinstance(options[name], _BeforeSend):
            options[name] = _BeforeSend(options[name] or options.get("_experiments", {}).get(name))


@dataclass
class _BeforeSend:
    then: Callable[[Any, Any], Any] | None

    def __call__(self, item: Any, hint: Any) -> Any:
        if job := _job_with_secrets():
            _scrub(item, ("name", "body"), job)
            details = item.get("attributes", {})
            _scrub(details, [name for name in details if not name.startswith(_OWN_ATTRIBUTES)], job)
        return self.then(item, hint) if self.then else item


def _hide_payloads(event: Any) -> None:
    """For any event: porch's frames, and the parameters of its queries, hold jobs' arguments."""
    enqueuing = False
    for frame in _frames(event):
        carries = (frame.get("module") or "").startswith(_CARRIERS)
        enqueuing |= carries and "enqueue" in (frame.get("function") or "")  # As do all it calls.
        if "vars" in frame and (carries or enqueuing):
            frame["vars"] = dict.fromkeys(frame["vars"], STARS)
    for entry in (*_entries(event, "breadcrumbs"), *_entries(event, "spans")):
        if _OWN_TABLE.search(str(entry.get("message") or entry.get("description"))):
            (entry.get("data") or {}).pop("db.params", None)


def _hide_secrets(event: Any, job: Masked) -> None:
    """For an event from a job that has a masked argument."""
    shown = {(name, safe_repr(its)) for name, its in job.variables(job.by_name).items()}
    for frame in _frames(event):
        if "vars" in frame:  # The SDK has made each a repr already.
            frame["vars"] = {
                name: its if (name, str(its)) in shown else STARS
                for name, its in frame["vars"].items()
            }
    if "exception" not in event and event.get("type") != "transaction":
        # Or `attach_stacktrace` adds the frames and their variables, after every processor.
        event.setdefault("threads", {"values": []})
    _scrub(event, _TEXTS, job)
    for part in ("exception", "breadcrumbs", "spans"):
        for entry in _entries(event, part):
            _scrub(entry, _TEXTS_OF_ENTRY, job)
    contexts, tags = event.get("contexts", {}), event.get("tags", {})
    _scrub(contexts, [name for name in contexts if name not in _OWN_CONTEXTS], job)
    _scrub(tags, [name for name in tags if not name.startswith("porch.")], job)


def _entries(event: Any, part: str) -> list[dict[str, Any]]:
    entries = event.get(part)
    entries = entries.get("values") if isinstance(entries, dict) else entries
    return entries if isinstance(entries, list) else []


def _frames(event: Any) -> Iterator[dict[str, Any]]:
    for entry in (event, *_entries(event, "exception"), *_entries(event, "threads")):
        yield from (entry.get("stacktrace") or {}).get("frames", ())


def _scrub(part: dict[str, Any], names: Any, job: Masked) -> None:
    part.update({name: scrubbed(part[name], job) for name in names if name in part})


def scrubbed(value: Any, job: Masked, depth: int = _DEEPEST) -> Any:
    """A copy, since the program may still be using the value."""
    if not depth or value is MASK:
        return STARS
    if isinstance(value, Mapping):
        return {scrubbed(key, job, 1): scrubbed(its, job, depth - 1) for key, its in value.items()}
    if isinstance(value, list | tuple | Set):
        return [scrubbed(item, job, depth - 1) for item in value]
    text = value if isinstance(value, str) else safe_repr(value)
    return value if (clean := job.scrub(text)) == text else clean
