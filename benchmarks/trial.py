"""One measurement, in a process and a database of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import django
from django.core.management import call_command
from django.utils.module_loading import import_string

from benchmarks import databases, redis_server
from benchmarks.measures import Figures


class TrialError(Exception):
    pass


def run(system: str, url: str, function: str, arguments: Mapping[str, object]) -> Figures:
    with (
        databases.throwaway(url) as database,
        redis_server.running() if system == "celery" else nullcontext("") as redis,
        tempfile.TemporaryDirectory() as folder,
    ):
        environment = {
            "DJANGO_SETTINGS_MODULE": "benchmarks.project.settings",
            "BENCH_SYSTEM": system,
            "BENCH_DATABASE_URL": database,
            "BENCH_REDIS_URL": redis,
            "TMPDIR": folder,  # Holds the ledger, the workers' output and porch's RUN_DIR.
        }
        with subprocess.Popen(
            [sys.executable, "-m", __name__, function, json.dumps(arguments)],
            cwd=Path(__file__).parent.parent,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # So that an interrupt reaches it once, from here.
        ) as child:
            try:
                output, errors = child.communicate()
            finally:
                child.terminate()  # Not kill(): it has workers of its own to end.
                child.wait()
    if child.returncode:
        raise TrialError(errors)
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures


def _main(function: str, arguments: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)
    print(json.dumps(import_string(f"benchmarks.measures.{function}")(**json.loads(arguments))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
