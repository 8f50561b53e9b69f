"""Draws a report in headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
_ALL_ARE_DRAWN = """() => [...document.querySelectorAll(".chart")].every((chart) =>
    chart.querySelector(".main-svg")?.style.background ===
    getComputedStyle(chart.closest("figure")).backgroundColor)"""
_EMPTY_CHARTS = """() => [...document.querySelectorAll(".chart")]
    .filter((chart) => !chart.querySelector(".point, .js-line, .hm image"))
    .map((chart) => chart.ariaLabel)"""


@contextmanager
def drawn(path):
    """The page, once each chart shows data. It must ask for nothing, and raise no error."""
    with sync_playwright() as browsers:
        page = browsers.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        requests, messages, faults = [], [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(path.as_uri())
        show(page, "light")
        yield page
        assert requests == [path.as_uri()] and not faults
        assert not [message.text for message in messages if message.type == "error"]


def show(page, scheme):
    """The background's colour."""
    page.emulate_media(color_scheme=scheme)
    page.wait_for_function(_ALL_ARE_DRAWN)
    assert page.evaluate(_EMPTY_CHARTS) == []
    return page.evaluate("getComputedStyle(document.body).backgroundColor")
