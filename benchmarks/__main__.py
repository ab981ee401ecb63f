"""Builds the benchmark's own environment if need be, and carries on inside it."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv-bench"
PYTHON = ENVIRONMENT / "bin" / "python"


def install(name: str, fingerprint: str, *arguments: str) -> None:
    stamp = ENVIRONMENT / f"{name}.installed"
    if stamp.exists() and stamp.read_text() == fingerprint:
        return
    print(f"Installing {name} into {ENVIRONMENT.name}", file=sys.stderr)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *arguments]):
        sys.exit(f"pip could not install {name}. Its messages are above.")
    stamp.write_text(fingerprint)


def main() -> None:
    if not PYTHON.exists():
        if sys.version_info[:2] == (3, 11):
            sys.exit("The benchmark runs on Django 6.1. Start it with Python 3.12 or later.")
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    peers = ROOT / "benchmarks" / "peers.txt"
    install("peers", peers.read_text(), "--requirement", str(peers), "--editable", str(ROOT))
    # Only on request: this driver is built from source and needs the client's headers.
    if any("mysql://" in argument.lower() for argument in sys.argv):
        install("mysqlclient", "2.3.2", "mysqlclient==2.3.2")
    os.execv(PYTHON, [str(PYTHON), "-m", "benchmarks.cli", *sys.argv[1:]])


if __name__ == "__main__":
    main()
