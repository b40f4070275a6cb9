"""The page in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.history import create_call_events, insert_calls
from support.web import PASSWORD
from vishwatch.core.verdicts import Verdict
from vishwatch.web import live_state

CHROMIUM = shutil.which("chromium")
PHONE_WIDTH, DESKTOP_WIDTH = 320, 1280

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as instance:
        yield instance


@pytest.fixture
def page(browser, site):
    """Fails the test on a script error, a violation of the Content-Security-Policy or a request to another origin."""
    with browser.new_context(viewport={"width": PHONE_WIDTH, "height": 700}) as context:
        instance, problems = context.new_page(), []
        instance.on("pageerror", problems.append)
        instance.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
        instance.on("request", lambda request: request.url.startswith(site.url) or problems.append(request.url))
        instance.add_init_script(  # Shortens the poll interval.
            "const schedule = setTimeout; window.setTimeout = (task, ms) => schedule(task, ms === 1000 ? 50 : ms)"
        )
        instance.goto(site.url)
        yield instance
    assert not problems


def log_in(page, password=PASSWORD):
    page.get_by_label("Password").fill(password)
    click_button(page, "Log in")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_status(page, title, reason=""):
    expect(page.locator("#status h2")).to_have_text(title)
    expect(page.locator("#status")).to_contain_text(reason)


def test_login_connection_loss_and_logout(page, site):
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That password is not right.")
    log_in(page)
    expect_status(page, "Protecting")
    site.stop_server()
    expect_status(page, "Cannot reach vishwatch", "It last answered at")
    expect(page.get_by_label("Sound level")).to_be_hidden()
    site.start_server()
    log_in(page)
    click_button(page, "Log out")
    expect(page.get_by_label("Password")).to_be_visible()


def test_the_status_explains_each_problem(page, site, monkeypatch):
    log_in(page)
    for inputs, outputs, title, reason in [
        ({"mic": "missing"}, None, "Not protecting", "The microphone is not connected"),
        ({"mic": "ok", "rtp://pbx:1": "overloaded"}, None, "Needs attention", "“rtp://pbx:1” has more calls"),
        ({"rtp://pbx:1": "undecodable"}, None, "Not protecting", "may be encrypted"),
        (None, {"notify": "failing"}, "Needs attention", "Not working: Messages"),
        (None, {"web": "ok", "store": "ok"}, "Needs attention", "No warning or message is set up"),
    ]:
        site.set_health(inputs, outputs)
        expect_status(page, title, reason)
    monkeypatch.setattr(live_state, "_STALL_TIMEOUT_S", 0)
    expect_status(page, "Not protecting", "stopped checking calls")


@pytest.mark.parametrize("width", [PHONE_WIDTH, DESKTOP_WIDTH])
def test_a_call_is_shown_live_then_listed_and_marked(width, page, site):
    page.set_viewport_size({"width": width, "height": 700})
    log_in(page)
    caller = "<img src=x onerror=alert(1)>" + "W" * 80
    *events, end = create_call_events(caller, [0.2, 0.6, 0.97], "alert-1")
    site.dispatch_events(events)
    expect(page.locator("#active h3")).to_have_text(caller)
    expect(page.locator("#live")).to_contain_text("Good (-31 dB)")
    expect(page.locator("#score-text")).to_have_text("No speech")
    site.set_health(verdict=Verdict.SYNTHETIC)
    expect(page.locator("#score-text")).to_have_text("97%")
    expect_status(page, "Synthetic voice on a call now", "hang up")
    site.dispatch_events([end])
    expect(page.locator("#past-calls h3")).to_have_text(caller)
    expect(page.get_by_role("img", name="first 20%, highest 97%")).to_have_count(1)
    click_button(page, "Wrong")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Wrong")
    page.reload()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Wrong")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width


def test_silence_and_selftest(page, site):
    log_in(page)
    click_button(page, "Silence for an hour")
    expect_status(page, "Listening, but silenced", "60 more min")
    click_button(page, "Turn warnings on")
    expect_status(page, "Protecting")
    assert site.controls.silence_remaining_s == 0
    click_button(page, "Send a test")
    expect(page.get_by_role("button", name="Send a test")).to_be_disabled()
    site.set_health(verdict=Verdict.SYNTHETIC)
    site.dispatch_events(create_call_events(None, [0.9], "alert-1", is_test=True)[:-1])
    expect(page.locator("#active h3")).to_have_text("Test call")
    expect_status(page, "Protecting")
    site.controls.selftest_requests.get(timeout=20).set_result({"detector": None, "notify": "HTTP 503"})
    expect(page.locator("#selftest-result > *")).to_contain_text(
        ["found a problem", "Voice check: works", "Messages: failed (HTTP 503)"]
    )


def test_paging(page, tmp_path):
    insert_calls(tmp_path, 13)
    log_in(page)
    click_button(page, "Older calls")
    expect(page.get_by_role("article")).to_have_count(3)
    expect(page.get_by_role("button", name="Older calls")).to_be_hidden()
    click_button(page, "Newer calls")
    expect(page.get_by_role("article")).to_have_count(10)
