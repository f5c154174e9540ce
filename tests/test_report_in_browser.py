"""The page in a real Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import bench
from conftest import needed
from made_reports import conversation, failed, offloaded, write_telemetry
from made_runs import model, point, stored

MARKUP = "<script>console.error(1)</script><img src=x>"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), "chromium")
    path = needed(Path(program), "apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


def test_the_page_sorts_fits_and_themes_itself_with_no_error_or_request(results, chromium):
    # Turns of 3 min, 7.0 s and 31 s, which sort otherwise as text.
    points = [point(MARKUP, ctx, decode=tps) for ctx, tps in ((2048, 2), (8192, 50), (16384, 10))]
    records = [*points, failed(MARKUP, 131072), *offloaded("a", 60), *conversation("a")]
    write_telemetry(results / stored(results, [model(MARKUP), model("a")], records), 30)
    address = bench.report().page.as_uri()
    page, complaints, requests = chromium.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)

    page.locator("summary", has_text="points").click()
    table = page.locator("details[open] table")

    def sorted_by(name):
        table.get_by_role("button", name=name).click()
        column = table.locator("th").all_inner_texts().index(name) + 1
        return (
            table.locator("tr", has_text=MARKUP)
            .locator(f"td:nth-child({column})")
            .all_inner_texts()
        )

    assert sorted_by("turn") == ["~7.0 s", "~31 s", "~3 min", ""]
    assert sorted_by("turn") == ["~3 min", "~31 s", "~7.0 s", ""]
    assert sorted_by("window") == ["2k", "8k", "16k", "128k"]

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    title = page.locator("svg text", has_text="Prefill").first
    inks = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        inks.append(title.evaluate("text => getComputedStyle(text).fill"))
    assert inks[0] == inks[2] != inks[1]

    assert (complaints, requests) == ([], [address])
