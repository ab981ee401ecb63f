import itertools
import os
import signal
import socket
import time
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError

from example_project.demo import seed, servers, traffic
from example_project.local import DATA_DIR

_WELCOME = """
  Shop       {url}/
  Admin      {url}/admin/
  Login      {user} / {password}
  API token  {token}
  Data       {data}

  curl {url}/orders -H 'Authorization: Bearer {token}' -d '{{"product": "mug"}}'

  Ctrl-C stops everything.{hint}
"""
_TOUR = """

  In the admin:
    Jobs             One failed for want of a weight. Give "Porch swing" one, and retry it.
                     A "restock" job has steps: it sleeps for a minute, then waits for a batch.
    Batches          That batch as it moves, and a product import.
    Schedules        One from the code, and two that were set at run time.
    Flags            "staff-picks" is on for half of the visitors. Try a few private windows.
    Product imports  A supplier's price list, with the rows that were refused and why."""


class Command(BaseCommand):
    help = "Set the shop up, then serve it with gunicorn and a runner until Ctrl-C."
    requires_system_checks: list[str] = []  # migrate runs them.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="Default: 8000. 0 takes any.")
        parser.add_argument(
            "--traffic", action="store_true", help="Give the admin something to show."
        )

    def handle(self, *args: str, **options: Any) -> None:
        if not hasattr(os, "fork"):
            raise CommandError(
                "The demo needs gunicorn, which doesn't run on Windows. Use WSL, or run "
                "`manage.py migrate`, and then `manage.py runserver` beside `manage.py runjobs`."
            )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        try:
            listener = socket.create_server(("127.0.0.1", options["port"]))
        except (OSError, OverflowError) as error:
            raise CommandError(
                f"Can't listen on port {options['port']}: {error}. Choose another with --port."
            ) from None
        with listener, suppress(KeyboardInterrupt):
            welcome = self._prepare(listener.getsockname()[1], options["traffic"])
            with servers.running(listener) as children:
                self.stdout.write(welcome)
                self.stdout.flush()
                for turn in itertools.count():
                    if options["traffic"]:
                        traffic.shop(turn)
                    time.sleep(1)
                    for name, child in children.items():
                        if child.poll() is not None:
                            raise CommandError(f"{name} ended, so the demo stops too.")

    def _prepare(self, port: int, busy: bool) -> str:
        try:
            call_command("migrate", verbosity=0, skip_checks=False)
        except OperationalError as error:
            raise CommandError(f"The database doesn't answer: {error}") from None
        seed.stock_shelves()
        if busy:
            traffic.start()
        else:
            traffic.stop()
        return _WELCOME.format(
            url=f"http://127.0.0.1:{port}",
            user=seed.ADMIN,
            password=seed.admin_password() or "(the password that you set)",
            token=settings.SHOP_API_TOKEN,  # type: ignore[misc, unused-ignore]
            data=DATA_DIR,
            hint=_TOUR if busy else " Add --traffic to give the admin something to show.",
        )
