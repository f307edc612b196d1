"""The real Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 375, "height": 700}
expect.set_options(timeout=60_000)


@contextmanager
def browsing(**context):
    """A page. It fails the test if a script does, or if anything is asked of another origin."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path or pytest.skip("Chromium is not installed"))
        page, problems, origins = browser.new_page(**context), [], set()
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console",
            lambda m: m.type == "error" and "Failed to load" not in m.text and problems.append(m.text),
        )
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
        browser.close()
    assert problems == [] and len(origins) == 1, (problems, origins)


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
