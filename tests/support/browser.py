"""Finds and starts Chromium. As a script, it succeeds if there is one."""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_UNPACKED = Path(__file__).parents[2] / ".venvs/browser/chromium"
_OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def find(playwright):
    chosen = os.environ.get("TVM_TRT_TEST_BROWSER")
    names = [chosen] if chosen else [_UNPACKED, *_NAMES, playwright.chromium.executable_path]
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright):
    path = find(playwright)
    assert path, "there is no browser: run `make browser`, or set TVM_TRT_TEST_BROWSER"
    return playwright.chromium.launch(executable_path=path, args=_OFFLINE)


if __name__ == "__main__":
    with sync_playwright() as started:
        sys.exit(find(started) is None)
