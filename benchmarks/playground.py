"""Time the playground in Chromium: from the command to the page, and from a control to the new picture.

    python benchmarks/playground.py [--repeats N]

The page's numbers are checked against the library's at the end.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import mdpkit as mk

QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)

HEADINGS = "| {}, ms | median | 90% | worst |\n|---|---|---|---|"

# Use a control, and wait until the answer is drawn and the browser has rendered the frame that holds it.
TIMED = """async ([selector, values]) => {
  const control = document.querySelector(selector), times = [];
  for (const value of values) {
    const drawn = new Promise((done) => addEventListener("drawn", done, { once: true }));
    const began = performance.now();
    if (value === null) control.click();
    else Object.assign(control, { value }).dispatchEvent(new Event("input"));
    await drawn;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - began);
    await new Promise((done) => setTimeout(done, 20 + Math.random() * 17));
  }
  control.dispatchEvent(new Event("change"));
  return times;
}"""


@contextmanager
def playing(world, **environment):
    command = [sys.executable, "-m", "mdpkit", "play", world, "--port", "0", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def opened(page, address, began, case):
    page.goto(address, wait_until="commit")
    served = time.perf_counter() - began
    page.locator("#boards canvas").first.wait_for()
    print(f"mdpkit play {case}: served in {served:.2f} s, drawn in {time.perf_counter() - began:.2f} s")


def settle(page, compiled=True):
    """Wait until the page is idle, and the scene's kernels are compiled and loaded."""
    while True:
        with page.expect_response(lambda answer: '"look"' in (answer.request.post_data or "")) as looked:
            page.locator("#layers [aria-pressed=true]").dispatch_event("click")
        if not (looked.value.json()["compiling"] and compiled):
            return page.wait_for_timeout(100)
        time.sleep(0.3)


def measure(page, name, selector, values):
    times = sorted(page.evaluate(TIMED, [selector, values]))
    print(
        f"| {name} | {statistics.median(times):.0f} | {times[len(times) * 9 // 10]:.0f} | {times[-1]:.0f} |"
    )


def redraws(page, repeats):
    clicks, first, second = [None] * repeats, "#steps :nth-child(1)", "#steps :nth-child(2)"
    slips = [round(0.05 + 0.01 * (at % 60), 2) for at in range(repeats)]
    discounts = [round(0.99 - 0.01 * (at % 30), 2) for at in reversed(range(repeats))]
    rewards = [round(-0.01 * (at % 100), 2) for at in reversed(range(repeats))]
    print(HEADINGS.format("50 x 25 robot"))
    measure(page, "Learn, three boards: a step", first, clicks)
    measure(page, "Learn, three boards: slip slider", "#set-slip-slider", slips)
    page.get_by_role("button", name="Plan", exact=True).click()
    settle(page)
    measure(page, "Plan: a sweep", second, clicks)
    measure(page, "Plan: discount slider", "#set-discount-slider", discounts)
    measure(page, "Plan: step reward slider", "#set-step_reward-slider", rewards)
    page.get_by_role("button", name="Q", exact=True).click()
    settle(page)
    measure(page, "Plan, Q wedges: a sweep", second, clicks)
    measure(page, "Plan, Q wedges: slip slider", "#set-slip-slider", slips)

    page.get_by_role("button", name="Solve").click()
    page.get_by_text("The threshold is met").wait_for()
    shown = float(page.locator('[data-fact="utility"]').inner_text())
    exact = mk.solve(mk.worlds.robot(slip=slips[-1])).value("1,1")
    assert abs(shown - exact) <= 1e-4 * exact, (shown, exact)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        tab = {"viewport": {"width": 1440, "height": 1000}, "reduced_motion": "reduce"}

        page, began = browser.new_page(**tab), time.perf_counter()
        with TemporaryDirectory() as empty, playing("walker", NUMBA_CACHE_DIR=empty) as address:
            opened(page, address, began, "with nothing compiled")
            print(HEADINGS.format("4 x 3 world, while compiling"))
            settle(page, compiled=False)
            measure(page, "a step", "#steps :nth-child(1)", [None] * repeats)
            measure(page, "slip slider", "#set-slip-slider", [at % 100 / 100 for at in range(repeats)])
            page.close()

        page, began = browser.new_page(**tab), time.perf_counter()
        with playing("robot") as address:
            opened(page, address, began, "robot")
            settle(page)
            print(f"compiled code in use after {time.perf_counter() - began:.1f} s")
            redraws(page, repeats)


if __name__ == "__main__":
    main()
