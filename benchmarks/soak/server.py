"""A PostgreSQL of the soak's own, since it will be restarted and crashed."""

import shutil
import subprocess
from pathlib import Path

from benchmarks.soak.network import HUB_ADDRESS, Namespace

_USER = "nobody"  # PostgreSQL refuses to run as root.


class Server:
    def __init__(self, folder: Path, hub: Namespace) -> None:
        self._programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        self.folder, self._hub = folder, hub
        folder.mkdir()
        shutil.chown(folder, _USER)
        self._run("initdb", "--username=soak", "--auth=trust", "--encoding=UTF8", "--no-sync")
        with (folder / "data/pg_hba.conf").open("a") as rules:
            rules.write(f"host all soak {HUB_ADDRESS}/24 trust\n")
        self._control("start")

    def _run(self, program: str, *args: object) -> None:
        as_user = ("runuser", "-u", _USER, "--", self._programs / program)
        command = self._hub.command(*as_user, "--pgdata", self.folder / "data", *args)
        subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, cwd=self.folder)

    def _control(self, *args: str) -> None:
        options = f"-h {HUB_ADDRESS} -k {self.folder} -N 200"
        self._run("pg_ctl", "--log", self.folder / "log", "--options", options, *args)

    def restart(self) -> None:
        self._control("restart", "--mode=fast")

    def crash(self) -> None:
        """It starts again from its write-ahead log, with its unlogged tables empty."""
        self._control("restart", "--mode=immediate")

    def stop(self) -> None:
        self._control("stop", "--mode=immediate")
