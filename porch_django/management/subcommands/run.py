import os
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from porch_django.management import preflight
from porch_django.runner import Runner
from porch_django.runner.config import RunnerConfig
from porch_django.runner.process import serving
from porch_django.runner.process.supervisor import Supervisor
from porch_django.support import internals

HELP = "Run jobs until stopped."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--threads", type=int, metavar="N", help="Jobs at once in each process. Default: THREADS.")
    add("--async-jobs", type=int, metavar="N", help="Async jobs at once, beside the threads.")
    add("--queues", metavar="a,b", help="Serve only these queues. Default: all.")
    add("--budget", type=int, metavar="N", help="Most jobs claimed at a time. Default: BUDGET.")
    add("--processes", type=int, metavar="N", help="Supervise N runner processes.")
    add("--max-jobs", type=int, metavar="N", help="End a runner process after N jobs.")
    add("--reload", action="store_true", help="Restart when the code changes, for development.")
    add("--once", action="store_true", help="Run what is due, then exit.")


def handle(command: BaseCommand, **options: Any) -> None:
    shape = {name: options[name] for name in ("threads", "async_jobs", "queues", "budget")}
    try:
        config = RunnerConfig.of(**shape, max_jobs=options["max_jobs"], once=options["once"])
    except (TypeError, ValueError) as error:
        raise CommandError(error) from None
    processes = options["processes"]
    if processes is not None and (processes < 1 or not hasattr(os, "fork")):
        raise CommandError("--processes needs a count of 1 or more, and a system that can fork.")
    if options["reload"] and (processes or config.once or config.max_jobs):
        raise CommandError("--reload doesn't go with --processes, --once or --max-jobs.")
    preflight.require_tables(wait_for_database=not config.once)
    if options["reload"]:
        internals.run_reloading(Runner(**shape).start)
    elif processes:
        Supervisor(config, processes).run()
    elif config.once and options["verbosity"] and command.stdout.isatty():
        serving.serve(config, report=lambda runs, failed: _show(command, runs, failed))
        command.stdout.write("")
    else:
        serving.serve(config)


def _show(command: BaseCommand, runs: int, failed: int) -> None:
    command.stdout.write(f"\r{runs:,} jobs run, {failed:,} failed", ending="")
    command.stdout.flush()
