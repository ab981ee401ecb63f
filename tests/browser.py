"""Chromium, for the tests with the `browser` mark."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    # The shell draws the same pages with less work.
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not (path or os.environ.get("CI")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright  # noqa: PLC0415 (only in the dev extra)

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as one:
        yield one
