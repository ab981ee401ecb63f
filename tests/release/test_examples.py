"""The manual's Python blocks, run in the stand-in shop of `world.py`."""

import json

import pytest

from tests.release.newcomer import ROOT, Newcomer, blocks

pytestmark = [pytest.mark.posix, pytest.mark.slow]

NOT_RUN = {
    "tutorial.md",  # test_tutorial.py follows it.
    "how-to/serve-tenants.md",  # It needs django-tenants and PostgreSQL.
}
PAGES = [
    page
    for page in sorted((ROOT / "docs").rglob("*.md"))
    if "python" in dict(blocks(page)) and page.relative_to(ROOT / "docs").as_posix() not in NOT_RUN
]
MISTAKES = {
    "@job(retries=3)\ndef work(): ...": "retries",
    "@job\ndef work():\n    current().report(1, 2)": "report",
    "def work():\n    if not order:\n        raise Snooze(1)": "Snooze",
    "def work():\n    if not order:\n        current(wait=1)": "wait",
    "PORCH = {'WORKERS': 4}": "WORKERS",
    "CACHES = {'default': {'BACKEND': 'porch_django.cache.Shared'}}": "Shared",
}


def test_every_example_runs_and_a_wrong_one_would_not(tmp_path, run_dir):
    wrong = {tmp_path / f"{number}.md": code for number, code in enumerate(MISTAKES)}
    for page, code in wrong.items():
        page.write_text(f"```python\nfrom porch_django.jobs import current, job\n{code}\n```")
    printed = Newcomer(tmp_path, run_dir).python(
        "-m", "tests.release.examples", tmp_path, *PAGES, *wrong, may_log=True
    )
    errors = json.loads(printed)
    assert PAGES
    if failures := "".join(errors[str(page)] for page in PAGES):
        pytest.fail(failures, pytrace=False)
    for page, code in wrong.items():
        assert MISTAKES[code] in errors[str(page)].rpartition("\n  ")[2], code
