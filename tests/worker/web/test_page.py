"""The page in headless Chromium."""

import re
import shutil
import socket

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import unavailable
from tests.support.answers import D

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("needs chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, errors, hosts = browser.new_page(), [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: hosts.add(request.url.split(":")[1]))
    yield page
    page.close()
    assert (errors, hosts) == ([], {"//127.0.0.1"})


def points_drawn(page):
    return page.evaluate("document.querySelector('#coefficient-charts .chart').data.at(-1).x")


def test_coefficients_change_as_messages_reach_the_broker(page, stream, serve):
    stream.create()
    flags = [*stream.flags, "--topic", stream.topic, "--compare", "river-sgd"]
    page.goto(serve("run", "y ~ x", *flags, "--dashboard", "--http-port", 0)[1])
    expect(page.locator("#state")).to_have_text("Waiting for data")
    expect(page.locator("#empty")).to_be_visible()

    stream.send(D[:2])
    expect(page.locator("#equation")).to_have_text("y = 0 + 2 x")
    stream.send([*D[2:], MARKUP.encode()])
    expect(page.locator("#equation")).to_have_text("y = 2.2 + 0.6 x")
    expect(page.locator("#terms")).to_contain_text("river-sgd")
    expect(page.locator("#reasons")).to_contain_text(f"not valid JSON1{MARKUP}")
    page.get_by_text("Running sums").click()
    expect(page.locator("#sums")).to_contain_text("sum(x*y)66")

    page.reload()
    expect(page.locator("#equation")).to_be_visible()
    assert points_drawn(page)[0] == 2
    assert points_drawn(page)[-1] == 5
    page.get_by_label("x", exact=True).fill("6")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_have_text("y = 5.8, likely between 1.6751 and 9.9249")
    expect(page.locator("#state")).to_have_text(re.compile("Stale: no new rows"))


@pytest.mark.slow
def test_it_outlasts_its_server_and_a_reset(page, stream, serve, livefit):
    stream.send(D[:2])
    stream.run()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = ["dashboard", *stream.flags, "--http-port", probe.getsockname()[1]]
    server, address = serve(*command)
    page.goto(address)
    expect(page.locator("#equation")).to_have_text("y = 0 + 2 x")
    server.terminate()
    expect(page.locator("#state")).to_contain_text("Connection lost")
    assert server.wait(30) == 0

    stream.send(D[2:])
    stream.run()
    serve(*command)
    expect(page.locator("#equation")).to_have_text("y = 2.2 + 0.6 x")

    livefit("reset", *stream.flags, "--yes")
    expect(page.locator("#state")).to_contain_text("was reset")
    stream.run("y ~ x - 1")
    expect(page.locator("#equation")).to_have_text("y = 1.2 x")


@pytest.mark.slow
def test_searching_by_keyboard_for_a_key_with_markup(page, serve, tmp_path):
    rows = [{"k": f"key-{i}", MARKUP: row["x"], "y": i * row["x"]} for i in range(300) for row in D]
    rows += [{"k": MARKUP, MARKUP: row["x"], "y": row["y"]} for row in D]
    pl.DataFrame(rows).write_csv(tmp_path / "keys.csv")
    flags = ["--key", "k", "--dashboard", "--http-port", 0]
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(serve("replay", tmp_path / "keys.csv", "y ~ .", *flags)[1] + "?key=nobody")
    expect(page.locator("#empty")).to_have_text("No model has the key “nobody” yet.")
    expect(page.locator("#state")).to_have_text("Finished")

    page.get_by_role("searchbox").fill("key-29")
    expect(page.locator("#keys button")).to_have_count(11)
    page.get_by_role("searchbox").fill("<img")
    expect(page.locator("#keys button")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#key")).to_have_text(MARKUP)
    expect(page.locator("#equation")).to_have_text(f"y = 2.2 + 0.6 {MARKUP}")
    assert (page.locator("img").count(), page.title()) == (0, "livefit: keys")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
