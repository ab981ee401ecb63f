"""Runs three hosts and a PostgreSQL under random faults, and then accounts for every job.

It needs Linux, root, iproute2 and PostgreSQL's programs. It makes its own network and database,
and removes both. The seed fixes the faults, but not where in its work each catches a runner.
"""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

from benchmarks.soak import faults, network
from benchmarks.soak.server import Server


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=20, help="How long faults go on.")
    options = parser.parse_args()
    if not options.minutes > 0:
        parser.error("--minutes must be more than 0.")
    if os.geteuid():
        parser.error("Run it as root, which network namespaces need.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that everything goes.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="porch-soak-")))
        folder.chmod(0o711)
        hosts = stack.enter_context(network.create(3))
        server = Server(folder / "postgres", hosts.hub)
        stack.callback(server.stop)
        os.environ |= {
            "DJANGO_SETTINGS_MODULE": "benchmarks.soak.settings",
            "SOAK_DATABASE_HOST": str(server.folder),
            "SOAK_RUN_DIR": str(folder / "host"),
            "SOAK_LEASE": str(faults.LEASE),
        }
        django.setup()
        from benchmarks.soak.run import soak  # noqa: PLC0415 (it needs the models)

        return int(not soak(hosts, server, folder, options.seed, options.minutes * 60))


if __name__ == "__main__":
    sys.exit(main())
