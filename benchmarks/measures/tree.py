"""Whether a tree of 1,000 nodes stays smooth in Chromium, while its task is live and its pane is scrolled."""

import sys
from statistics import median, quantiles

import pytest
from playwright.sync_api import CDPSession

from benchmarks.contenders import gateway
from benchmarks.results import MILLISECONDS, Ceiling, Result
from benchmarks.rounds import Plan, columns, interleave
from tests.support.browser import chromium, tab
from tests.support.caller import Caller
from tests.support.deployments import function

STEPS = 1000
#: Scrolls for five seconds, in which the page reads the tree several times. It gives each frame's milliseconds.
_SCROLL = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const pane = document.querySelector(".waterfall");
  const times = [await frame()];
  while (times.at(-1) - times[0] < 5000) {
    pane.scrollBy(0, 100);
    times.push(await frame());
  }
  return times.slice(1).map((time, place) => time - times[place]);
}"""
_DRAWN = """async () => {
  while (!document.querySelector(".tree li")) await new Promise(requestAnimationFrame);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now();
}"""


def measure(plan: Plan) -> list[Result]:
    with gateway(None, providers=[function("wide", "askers")]) as server:
        task = Caller(f"{server.url}api/a2a/wide/", "1.0").send(str(plan.sized(STEPS))).id

        def sample() -> tuple[float, ...]:
            with tab(browser) as page:
                devtools = page.context.new_cdp_session(page)
                devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
                page.goto(f"{server.url}console#/tasks?id={task}")
                drawn, before = page.evaluate(_DRAWN) / 1000, _cpu(devtools)
                frames = [ms / 1000 for ms in page.evaluate(_SCROLL)]
                cpu = (_cpu(devtools) - before) / len(frames)
            return drawn, median(frames), quantiles(frames, n=20)[-1], max(frames), cpu

        try:
            with chromium() as browser:
                figures = columns(interleave({"tree": sample}, plan.rounds))
        except pytest.skip.Exception:
            print("Chromium is not installed, so the tree has no rows.", file=sys.stderr)
            return []
    names = ("until it is drawn", "a frame, median", "a frame, 95th percentile", "the longest frame", "CPU per frame")
    samples = {name: each["tree"] for name, each in zip(names, figures, strict=True)}
    return [Result("A live tree in the console", MILLISECONDS, samples, ceilings=[Ceiling(names[2], 34)])]


def _cpu(devtools: CDPSession) -> float:
    """Of the page's main thread."""
    metrics = devtools.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")
