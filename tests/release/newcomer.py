"""Following the manual in an empty folder. QUICK_START_PYTHON names an installation to try."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page):
    """Each fenced block, as its language and its text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


class Newcomer:
    def __init__(self, folder, run_dir):
        self.folder = folder
        self._python = os.environ.get("QUICK_START_PYTHON")
        self._env = {"PATH": os.environ["PATH"], "TMPDIR": str(run_dir)}
        if not self._python:
            self._python, self._env["PYTHONPATH"] = sys.executable, str(ROOT)

    def python(self, *args, may_log=False):
        """Returns what it printed."""
        warnings = ["-W", "error::DeprecationWarning", "-W", "error::PendingDeprecationWarning"]
        command = [self._python, *warnings, *args]
        done = subprocess.run(
            command, cwd=self.folder, env=self._env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert may_log or not re.search("WARNING|Warning:", done.stderr), done.stderr
        return done.stdout

    def shell(self, code):
        return self.python("manage.py", "shell", "-v0", "-c", code)

    def save(self, code):
        """Where the comment on its first line says."""
        at_end, path = re.match(r"# (At the end of )?(\S+\.py)", code).groups()
        with (self.folder / path).open("a" if at_end else "w") as file:
            file.write(code)
