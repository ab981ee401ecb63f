"""How commands are told which jobs and queues to act on."""

from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from django.core.management.base import CommandError
from django.db.models import QuerySet

from porch_django.management import preflight
from porch_django.models import Job, State
from porch_django.monitoring import search
from porch_django.monitoring.diagnosis import all_jobs, in_queues
from porch_django.queue.definitions import names
from porch_django.support import lists

MAX_IDS = 10_000


def add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--kind", help="Only jobs of this kind.")
    parser.add_argument("--queue", metavar="a,b", help="Only jobs in these queues.")


def add_arguments(parser: ArgumentParser, *, running: bool = False) -> None:
    add, states = parser.add_argument, [State.RUNNING] if running else [State.FAILED, State.WAITING]
    parser.set_defaults(states=states, state=None)
    add("ids", nargs="*", metavar="ID", help=f"These jobs, {' or '.join(states)}.")
    add_filters(parser)
    add("--all", action="store_true", help="Jobs of every kind and queue.")
    if not running:
        add("--state", metavar="failed|waiting", help="Without ids, the default is failed.")


def queues(given: str | list[str]) -> list[str]:
    try:
        return sorted(names.queue_set(given) or ())
    except ValueError as error:
        raise CommandError(error) from None


def filtered(options: Mapping[str, Any]) -> QuerySet[Job]:
    preflight.require_tables()
    jobs = all_jobs()
    if options["queue"] is not None:
        jobs = jobs.filter(in_queues(queues(options["queue"])))
    if options["kind"] is not None:
        try:
            kind = names.check(options["kind"].strip(), "kind")
        except ValueError as error:
            raise CommandError(error) from None
        jobs = jobs.filter(search.of_kind(kind, all_jobs()))
    return jobs


def chosen(options: Mapping[str, Any]) -> QuerySet[Job]:
    """The jobs that the arguments name. One wrong id refuses them all."""
    ids = _ids(options["ids"])
    narrowed = options["kind"] is not None or options["queue"] is not None
    if not (ids or narrowed or options["all"]):
        raise CommandError("Say which jobs: give their ids, --kind, --queue or --all.")
    if ids and (narrowed or options["all"] or options["state"] is not None):
        raise CommandError("Give either ids or --kind, --queue, --state and --all, not both.")
    states = options["states"]
    state = states[0] if options["state"] is None else options["state"].strip().lower()
    if state not in states:
        raise CommandError(f"--state is failed or waiting, not {state[:50]!r}.")
    jobs = filtered(options)
    if ids:
        return _by_id(ids, states)
    jobs = jobs.filter(state=state)
    if narrowed and not jobs.exists():
        raise CommandError(f"No {state} job matches. Check --kind, --queue and --state.")
    return jobs


def _ids(given: list[object]) -> list[int]:
    words = lists.split(" ".join(map(str, given)))
    if len(words) > MAX_IDS:
        raise CommandError(f"Give at most {MAX_IDS:,} ids, or use --kind, --queue or --all.")
    ids = []
    for word in words:
        if (pk := search.job_id(word)) is None:
            raise CommandError(f"{word[:50]!r} is not a job's id. For a kind, use --kind.")
        ids.append(pk)
    return ids


def _by_id(ids: list[int], wanted: list[State]) -> QuerySet[Job]:
    jobs = all_jobs().filter(pk__in=ids)
    states = dict(jobs.values_list("pk", "state"))
    for pk in ids:
        if pk not in states:
            raise CommandError(f"There is no job #{pk}: it may have succeeded. Nothing changed.")
        if states[pk] not in wanted:
            fix = "cancel" if states[pk] == State.RUNNING else "discard"
            raise CommandError(f"Job #{pk} is {states[pk]}: use `porch {fix}`. Nothing changed.")
    return jobs
