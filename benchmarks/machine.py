"""The versions and hardware that the figures were measured on."""

import os
import platform
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

from benchmarks.catalog import PEERS


def describe() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = ("Django", "psycopg", *PEERS, "dbos", "django-waffle", "redis")
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    return {
        "Hardware": f"{model[1] if model else platform.machine()}, {cores} cores, {memory:.0f} GB",
        "System": f"{platform.system()} {platform.release().split('-')[0]}",
        "Python": platform.python_version(),
        project["name"]: project["version"],
    } | {name: version(name) for name in packages}
