"""A real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import TIMEOUT_SECONDS

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    installed = next(filter(None, map(shutil.which, BROWSERS)), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=installed, args=[*OFFLINE_FLAGS, "--disable-quic"]
        )


@pytest.fixture
def page(browser, server):
    """A browser tab that fails the test on a script error, CSP violation or external request."""
    errors = []
    with browser.new_context(base_url=server.url, ignore_https_errors=True) as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.on(
            "request", lambda request: "//127.0.0.1:" in request.url or errors.append(request.url)
        )
        yield page
    assert errors == []
