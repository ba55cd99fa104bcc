import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)


@contextmanager
def playing(*arguments):
    command = [sys.executable, "-m", "mdpkit", "play", *map(str, arguments), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


@pytest.fixture(scope="package")
def address():
    """Of a real `mdpkit play`, on a port that it chose."""
    with playing() as address:
        yield address


@pytest.fixture
def play():
    """Start `mdpkit play` with these arguments, and give its address."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(playing(*arguments))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def visit(browser):
    """Open a tab. The test fails if the page logs an error or asks anything of another server."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    contexts, faults = [], []

    def open_tab(address, *, refusals=False, **options):
        # With reduced motion the page waits to be started, so a test knows how far it has run.
        defaults = {"viewport": {"width": 1400, "height": 1000}, "reduced_motion": "reduce"}
        contexts.append(browser.new_context(**defaults | options))
        page, home = contexts[-1].new_page(), address.partition("#")[0]

        def logged(message):
            if not (refusals and "the server responded with a status of 4" in message.text):
                faults.append(message.text)

        page.set_default_timeout(60_000)
        page.on("console", logged)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: home in request.url or faults.append(request.url))
        page.goto(address)
        page.locator("#detail .facts, #belief .bar").first.wait_for()
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults
