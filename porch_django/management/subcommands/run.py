import io
import sys
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.core import mail
from django.core.management.base import BaseCommand, CommandError, OutputWrapper

from porch_django.db import dialects
from porch_django.management import preflight
from porch_django.management.base import PatientCommand
from porch_django.queue import middleware
from porch_django.runner.config import RunnerConfig
from porch_django.runner.process.channel import Channel
from porch_django.runner.process.launch import Launch
from porch_django.runner.process.serving import Server
from porch_django.runner.process.supervisor import Supervisor
from porch_django.support import host

HELP = "Run jobs until stopped."
_CONFIG = ("threads", "async_jobs", "queues", "budget", "max_jobs", "once")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--threads", type=int, metavar="N", help="Jobs at once in each process. Default: THREADS.")
    add("--async-jobs", type=int, metavar="N", help="Async jobs at once, beside the threads.")
    add("--queues", metavar="a,b", help="Serve only these queues. Default: all.")
    add("--budget", type=int, metavar="N", help="Most jobs claimed at a time. Default: BUDGET.")
    add(
        "--processes",
        type=int,
        metavar="N",
        help="Runner processes to supervise. Default: 1. With 0, run jobs in this process.",
    )
    add("--max-jobs", type=int, metavar="N", help="End a runner process after N jobs.")
    add("--reload", action="store_true", help="Restart when the code changes, for development.")
    add("--once", action="store_true", help="Run what is due, then exit.")


def with_checks_put_off(options: dict[str, Any]) -> dict[str, Any]:
    """System checks import every view, so they are left to the process that runs the jobs."""
    return {**options, "skip_checks": True, "check": not options.get("skip_checks")}


def handle(command: PatientCommand, **options: Any) -> None:
    if channel := Channel.take():
        _serve_supervisor(command, channel)
        return
    config = _config(options)
    # A test run, which has an outbox, may pass for a command line. It must not be run again.
    repeatable = command.from_command_line and not hasattr(mail, "outbox")
    if (count := options["processes"]) is None:
        count = int(repeatable or options["reload"])
    if count < 0:
        raise CommandError(f"--processes takes a count of 0 or more, not {count}.")
    if options["reload"] and (not count or config.once or config.max_jobs):
        raise CommandError("--reload doesn't go with --processes 0, --once or --max-jobs.")
    watched = config.once and options["verbosity"] and command.stdout.isatty()
    progress = partial(_show, command) if watched else None
    status = 0
    if count:
        status = Supervisor(
            _launch(repeatable),
            _options_for_children(config, options),
            count,
            recycle=options["processes"] is not None,
            progress=progress,
        ).run()
    else:
        _prepare(command, options)
        Server(config, progress=progress).run()
    if status and repeatable:
        sys.exit(status)  # The child has said why.
    if status:
        raise CommandError("The runner's process could not start. It has said why on stderr.")
    if progress:
        command.stdout.write("")


def _config(options: dict[str, Any]) -> RunnerConfig:
    try:
        return RunnerConfig.of(**{name: options[name] for name in _CONFIG})
    except (TypeError, ValueError) as error:
        raise CommandError(error) from None


def _launch(repeatable: bool) -> Launch:
    try:
        return Launch.as_this_process() if repeatable else Launch.from_settings()
    except ValueError as error:
        raise CommandError(error) from None


def _options_for_children(config: RunnerConfig, options: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: options[name] for name in (*_CONFIG, "reload", "check")},
        "queues": config.queues and sorted(config.queues),
        "database": host.address(dialects.alias()),
    }


def _prepare(command: BaseCommand, options: dict[str, Any]) -> None:
    if options["check"]:
        command.check()
    with middleware.untraced():
        preflight.require_tables(wait_for_database=not options["once"])


def _serve_supervisor(command: BaseCommand, channel: Channel) -> None:
    options, first, trial = channel.assignment
    if first and options["database"] != host.address(dialects.alias()):
        raise CommandError(
            "A fresh process would use another database than this one does, as it would in a "
            "test. Use --processes 0."
        )
    stderr = command.stderr
    if not first:  # The checks' warnings have been shown.
        command.stderr = OutputWrapper(io.StringIO())
    try:
        _prepare(command, options)
    finally:
        command.stderr = stderr
    if not trial:
        Server(_config(options), channel, reload=options["reload"]).run()


def _show(command: BaseCommand, runs: int, failed: int) -> None:
    command.stdout.write(f"\r{runs:,} jobs run, {failed:,} failed", ending="")
    command.stdout.flush()
