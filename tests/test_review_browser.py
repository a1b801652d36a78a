"""The review page, in Chromium."""

import re
import shutil
from contextlib import closing, contextmanager
from threading import Event

import colour_detector
import numpy as np
import pytest
from helpers import labelled
from reviewing import SIZE, STRING, doubted_photos, output_with, prediction, reviewing, wait_until

import insugen
from insugen.dataset import Instance
from insugen.geometry import sides
from insugen.models.detector.model import Detector

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

CHROMIUM = shutil.which("chromium")
QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
GAP = Instance("gap", (20, 30, 60, 80))

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())
        window = chromium.new_context(viewport={"width": 1000, "height": 560})
        window.new_page()  # keeps the window open between tests, since a new one is slow to make
        yield window


@contextmanager
def tab(browser, client):
    """A page that must raise no error and ask for nothing but the review's own address."""
    with closing(browser.new_page()) as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith((client.address, "blob:")) or faults.append(r.url))
        page.goto(client.address)
        yield page
        assert not faults


def ready(page, shown, total):
    expect(page.locator("#range")).to_have_text(re.compile(f"^1.{shown} of {total} object"))
    expect(page.locator(".card.loading")).to_have_count(0)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@contextmanager
def saving(page):
    with page.expect_response(lambda response: "api/changes" in response.url):
        yield
    expect(page.locator("#saved")).to_have_text("Saved")


def see_whole_photo(page, number=0):
    """Gives the function from the photo's coordinates to the window's."""
    expect(page.locator("#stage")).to_have_attribute("data-photo", str(number))
    press(page, "0")
    page.evaluate("new Promise(requestAnimationFrame)")
    stage = page.locator("#stage").bounding_box()
    room, corner = np.array([stage["width"], stage["height"]]), np.array([stage["x"], stage["y"]])
    return lambda point: (
        corner + room / 2 + np.subtract(point, np.divide(SIZE, 2)) * min(room / SIZE)
    ).tolist()


def handle_position(page):
    return page.evaluate("document.querySelector('.handle.end').getBoundingClientRect().x")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def test_the_grid_by_keyboard(browser, tmp_path):
    out = output_with(tmp_path, *([prediction(0.1 + number / 20)] for number in range(8)))
    with reviewing(out) as client, tab(browser, client) as page:
        ready(page, 4, 8)
        press(page, "r", "2", "Space")
        ready(page, 4, 4)
        expect(page.locator(".card").first).to_contain_text("predicted 0.30")
        press(page, "z")
        ready(page, 4, 6)
        press(page, "y")
        ready(page, 4, 4)
        press(page, "ArrowUp", "a", "x")
        expect(page.locator("#grid-message")).to_contain_text("Every object has been decided")
        page.get_by_role("button", name="Rejected").click()
        ready(page, 4, 4)
        page.reload()
        ready(page, 4, 4)
        page.locator("[data-filter='class=gap']").click()
        expect(page.locator("#grid-message")).to_contain_text("Nothing passes these filters")
    found = [[(i.label, i.predicted) for i in photo.instances] for photo in insugen.load(out).photos]
    assert found == [[], [("gap", False)], *[[("insulator", False)]] * 3, [], [], []]


def test_a_photo_by_mouse(browser, tmp_path):
    out = output_with(tmp_path, [prediction(0.5), GAP], [prediction(0.9)])
    start, end = (STRING[0] + STRING[1]) / 2, (STRING[2] + STRING[3]) / 2
    with reviewing(out) as client, tab(browser, client) as page:
        page.locator(".card").first.click()
        at = see_whole_photo(page)
        with saving(page):
            drag(page, at(end), at((start[0] + 200, start[1])))  # level, and 200 long
        with saving(page):
            drag(page, at(start + np.array([100, 15])), at(start + np.array([100, 25])))  # 10 wider
        page.mouse.click(*at((40, 50)))
        with saving(page):
            drag(page, at((60, 80)), at((90, 100)))
        page.get_by_role("button", name="Draw a box").click()
        with saving(page):
            drag(page, at((390, 60)), at((350, 20)))
        press(page, "n")
        drag(page, at((150, 120)), at((250, 20)))
        with saving(page):
            page.mouse.click(*at((200 + 10 / 2**0.5, 70 + 10 / 2**0.5)))
        expect(page.locator(".handle.end")).to_have_count(2)
        before = handle_position(page)
        drag(page, at((330, 280)), np.add(at((330, 280)), (-40, -30)))
        wait_until(lambda: abs(handle_position(page) - (before - 40)) < 1)
        page.mouse.wheel(0, -300)
        wait_until(lambda: handle_position(page) < before - 100)
        page.get_by_role("button", name="Photo done").click()
        expect(page.locator("#photo-name")).to_have_text("01.jpg")
        page.go_back()
        ready(page, 1, 1)
    photo = insugen.load(out).photos[0]
    string, gap, box, drawn = photo.instances
    assert photo.reviewed and [i.label for i in photo.instances] == ["insulator", "gap", "gap", "insulator"]
    assert string.box == pytest.approx(np.tile(start, 2) + np.array([0, -15, 200, 25]), abs=1.5)
    assert (*gap.box, *box.box) == pytest.approx((20, 30, 90, 100, 350, 20, 390, 60), abs=1)
    assert (*sides(drawn.rectangle), drawn.angle) == pytest.approx((141.4, 20, 45), abs=1.5)


def test_a_photo_by_keyboard(browser, tmp_path):
    recovered = Instance("insulator", (80, 70, 320, 230), STRING, "fit", confidence=0.5)
    out = output_with(tmp_path, [recovered, GAP])
    with reviewing(out) as client, tab(browser, client) as page:
        ready(page, 2, 2)
        press(page, "Enter")
        see_whole_photo(page)
        with saving(page):
            press(page, "e", "e", "e", "Shift+ArrowUp")  # the third handle is a side
        press(page, "Escape", "ArrowDown", "e", "ArrowRight", "ArrowRight", "Shift+ArrowDown", "Escape")
        expect(page.locator("#objects [data-state=accepted]")).to_have_count(2)
        expect(page.locator("#saved")).to_have_text("Saved")
        with saving(page):
            press(page, "b", "1", "Enter")
        expect(page.locator("#objects button")).to_have_count(3)
        press(page, "r", "d")
        expect(page.locator("#grid-message")).to_contain_text("Every photo is reviewed")
    string, gap = insugen.load(out).photos[0].instances
    assert string.box == recovered.box and string.origin == "label"
    assert sides(string.rectangle) == pytest.approx((240, 30 + 10 * np.cos(np.pi / 6)), abs=0.1)
    assert gap.box == (22, 40, 60, 80)


def test_two_tabs_hostile_names_and_failures(browser, src, out):
    name = '<img src=x onerror="document.title=1">'
    labelled(src / "<b>a.jpg", (name, (10, 20, 60, 40)))
    broken = labelled(src / "b.jpg", (name, (10, 20, 60, 40)), seed=1)
    insugen.convert(src, out)
    (out / "JPEGImages/b.jpg").write_bytes(broken.read_bytes()[:-400])
    with reviewing(out) as client, tab(browser, client) as first, tab(browser, client) as second:
        for page in first, second:
            ready(page, 2, 2)
        expect(first.locator(".card").first).to_contain_text(f"{name}drawn<b>a.jpg")
        expect(first.locator(".card").last).to_contain_text("Cannot show this picture")
        with saving(first):
            press(first, "r")
        press(second, "Space")
        expect(second.locator("#toast")).to_contain_text("<b>a.jpg was changed in another tab")
        ready(second, 1, 1)
        press(second, "Space", "Enter")  # a picture that nobody could see is not accepted
        expect(second.locator("#photo-message")).to_contain_text("cannot be shown")
        assert client.get("counts")["states"] == {"open": 1, "rejected": 1}
        client.server.stop()
        expect(first.locator("#alarm")).to_contain_text("no longer running")
        press(first, "a")
        expect(first.locator("#saved")).to_have_text("Not saved")
        expect(first).to_have_title(re.compile("insugen review"))


def test_a_model_opens_on_its_doubts(browser, src, out, tmp_path, monkeypatch):
    model = colour_detector.install(tmp_path / "model", monkeypatch)
    find, may_look = Detector.find, Event()
    monkeypatch.setattr(Detector, "find", lambda *given: may_look.wait(60) and find(*given))
    with reviewing(doubted_photos(src), out, model=model) as client, tab(browser, client) as page:
        expect(page.locator("#grid-message")).to_contain_text("It has seen 0 of 4 photos")
        may_look.set()
        ready(page, 4, 5)
        expect(page.locator(".card").first).to_contain_text("It looks like insulator.")
        with saving(page):
            press(page, "f")
        press(page, "Space")
        ready(page, 1, 1)
    found = [[i.label for i in photo.instances] for photo in insugen.load(out).photos]
    assert found == [["insulator", "defect"], ["defect"], ["defect"], ["insulator"]]
