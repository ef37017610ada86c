"""A page in Chromium. The browser is the one that CHROMIUM names, or else the one on the PATH."""

import os
import shutil

import pytest

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = [os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, (name and shutil.which(name) for name in names)), None)
    if path is None:
        pytest.fail("These tests need Chromium. Put it on the PATH, or name it in CHROMIUM.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """The test fails on an error in a script, or a breach of the Content-Security-Policy."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda entry: entry.type == "error" and errors.append(entry.text))
    yield page
    page.close()
    # Chromium also logs the answer to a refused record.
    assert [text for text in errors if "status of 422" not in text] == []
