"""How soon `review` shows its first screen with 10,000 drone frames, and then the next photo.

It needs Playwright, and Chromium on PATH. The browser is running already, as a person's is.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import inputs
import msgspec
import psutil
from common import arguments, print_table
from playwright.sync_api import sync_playwright

import insugen
from insugen.engine.folder import open_output
from insugen.engine.journal import Entry
from insugen.engine.layouts import DatasetLayout
from insugen.manifest import MANIFEST_FILE, json_lines

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)

FIRST_SCREEN = """() => new Promise((resolve) => {
  const look = () => document.querySelector("#cards:has(.card):not(:has(.loading))") && resolve();
  new MutationObserver(look).observe(document.body, { subtree: true, childList: true, attributes: true });
  look();
})"""

# Milliseconds from the key to the frame after the one that shows the next photo.
NEXT_PHOTO = """() => new Promise((resolve) => {
  const start = performance.now();
  const painted = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  const observer = new MutationObserver(() => (observer.disconnect(), painted()));
  observer.observe(document.getElementById("stage"), { attributeFilter: ["data-photo"] });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
})"""


def datasets(data, count, scratch):
    """A LabelImg folder, and an output in COCO. Their photos are links to 16 files, to spare the disk."""
    few = inputs.repeated(inputs.originals(data, "drone"), 16, scratch / "few")
    made = insugen.outline(few, scratch / "output", "coco")
    (labelimg := scratch / "labelimg").mkdir()
    records = list(made.manifest)
    with open_output(made.out, None) as output:
        for number in range(count):
            first, name = made.manifest[number % 16], f"{number:05}.jpg"
            os.link(few / first.source, labelimg / name)
            shutil.copy((few / first.source).with_suffix(".xml"), (labelimg / name).with_suffix(".xml"))
            if number >= 16:
                record = msgspec.structs.replace(first, file=f"images/train/{name}", source=name)
                records.append(record)
                os.link(made.out / first.file, made.out / record.file)
                output.journal.append(Entry(name, {record.file: ""}, {"records": [record]}))
        output.write(DatasetLayout(made.source, "coco", None).dataset_files(records))
        output.write({MANIFEST_FILE: json_lines(records)})
    return labelimg, made.out


def cpu_seconds(server):
    """Of the server, and of the browser."""
    browser = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            browser += sum(process.cpu_times()[:2]) if "chrom" in process.name() else 0
    return sum(server.cpu_times()[:2]), browser


def next_photos(page, server, pause, count=10):
    before, times = cpu_seconds(server), []
    for _ in range(count):
        page.wait_for_timeout(1000 * pause)
        times.append(page.evaluate(NEXT_PHOTO))
    used = [1000 * (new - old) / count for new, old in zip(cpu_seconds(server), before, strict=True)]
    return f"{statistics.median(times):.0f} ms, at most {max(times):.0f} ({used[0]:.0f} + {used[1]:.0f} ms)"


def measure(browser, *given):
    page = browser.new_page(viewport={"width": 1440, "height": 800})
    page.wait_for_timeout(2000)
    command = [sys.executable, "-m", "insugen", "review", *map(str, given), "--no-browser"]
    start = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            _, browser_before = cpu_seconds(server)
            page.goto(next(filter(None, (re.search(r"http://\S+", line) for line in server.stdout))).group())
            page.evaluate(FIRST_SCREEN)
            seconds, (own, browsers) = time.perf_counter() - start, cpu_seconds(server)
            first = f"{seconds:.1f} s ({own:.1f} + {browsers - browser_before:.1f} s)"
            page.keyboard.press("Enter")
            page.wait_for_selector("#stage[data-photo]")
            return first, next_photos(page, server, pause=1), next_photos(page, server, pause=0)
        finally:
            server.kill()  # the copy would go on for 40 GB
            page.close()


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("--photos", type=int, default=10_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        labelimg, output = datasets(given.data, given.photos, Path(scratch))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        print("Wall time, and in brackets the CPU time of the server + the browser.\n")
        print_table(
            [f"{given.photos:,} photos", "first screen", "next photo, after a second", "next photo, at once"],
            ["an output, in place", *measure(browser, output)],
            ["LabelImg, with -o", *measure(browser, labelimg, "-o", Path(scratch, "reviewed"))],
        )


if __name__ == "__main__":
    main()
