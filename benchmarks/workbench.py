"""Workbench benchmarks: click-to-repaint latency in Chromium, and a load test of the service."""

import http.client
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from statistics import median
from urllib.parse import urlsplit

import numpy as np
import psutil

import beliefnet as bn
from benchmarks.harness import (
    find_standard_networks,
    flatten_posterior,
    format_seconds,
    sample_codes,
    time_call,
    to_evidence_sets,
)

MAX_REPAINT_MILLISECONDS = {"hepar2": 50, "munin": 300}
WARM_UP_CLICK_COUNT, CLICK_COUNT = 10, 20
MAX_FULL_VIEW_VARIABLES = 100
"""Up to this network size, the view is zoomed to fit, so that every card is repainted."""
CLIENT_COUNT, REQUESTS_PER_CLIENT, ROUND_COUNT = 32, 40, 5

_MEASURE_CLICK_SCRIPT = """(row) => new Promise((resolve) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    if (row.ariaPressed !== "true") return;
    observer.disconnect();
    // A timer set in an animation frame runs once that frame is painted.
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  }).observe(row, { attributes: true });
  row.click();
})"""


@contextmanager
def start_server(path):
    """Start a server on loopback, and yield its URL and process."""
    command = [sys.executable, "-m", "beliefnet", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server.stdout.readline().decode().strip(), psutil.Process(server.pid)
        finally:
            server.terminate()


def measure_repaint_times(browser, path):
    """Enter one sample's states as findings, check each posterior, and return latencies in ms."""
    net, evidence, times = bn.load(path), {}, []
    [sample] = to_evidence_sets(net, sample_codes(net, 1, 1.0))
    names = np.random.default_rng(0).permutation(net.variables)[: WARM_UP_CLICK_COUNT + CLICK_COUNT]
    with start_server(path) as (url, _), browser.new_page() as page:
        page.set_viewport_size({"width": 1600, "height": 1000})
        page.set_default_timeout(120_000)
        page.goto(url)
        page.wait_for_selector("#formats button", state="attached")
        for name in names.tolist():
            page.fill("#search", name)
            page.keyboard.press("Enter")
            card = page.locator(f'.card[data-name="{name}"]')
            card.locator(".name:focus").wait_for()
            page.keyboard.press("Escape")
            if len(net) <= MAX_FULL_VIEW_VARIABLES:
                page.keyboard.press("f")
            page.wait_for_selector("#insight > p:only-child")
            page.wait_for_selector("#busy:not(.on)", state="attached")
            expected = net.query(name, evidence)[name][sample[name]]
            row = card.locator(".state").nth(net.states(name).index(sample[name]))
            actual = row.locator(".number").inner_text()
            if abs(float(actual.lstrip(">")) - expected) > 1e-4:
                raise SystemExit(f"The page displays {actual} for {name}, expected {expected}")
            times.append(row.evaluate(_MEASURE_CLICK_SCRIPT))
            evidence[name] = sample[name]
    return times[WARM_UP_CLICK_COUNT:]


def run_load_test(path, report):
    net = bn.load(path)
    evidence_sets = to_evidence_sets(
        net, sample_codes(net, CLIENT_COUNT * REQUESTS_PER_CLIENT * ROUND_COUNT, 0.2)
    )
    expected = [flatten_posterior(net.query(evidence=evidence)) for evidence in evidence_sets]
    with start_server(path) as (url, process), ThreadPoolExecutor(CLIENT_COUNT) as pool:

        def run_client(client_index):
            """Send one client's requests, and return the count of failed or incorrect responses."""
            error_count = 0
            start = client_index * REQUESTS_PER_CLIENT
            with closing(
                http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
            ) as connection:
                for index in range(start, start + REQUESTS_PER_CLIENT):
                    body = json.dumps({"evidence": evidence_sets[index]})
                    connection.request(
                        "POST", "/api/query", body, {"Content-Type": "application/json"}
                    )
                    marginals = json.load(connection.getresponse()).get("marginals", {})
                    values = [value for states in marginals.values() for value in states.values()]
                    error_count += not (
                        values and np.allclose(values, expected[index], rtol=0, atol=1e-9)
                    )
            return error_count

        error_count, rss_megabytes = 0, []
        for offset in range(0, CLIENT_COUNT * ROUND_COUNT, CLIENT_COUNT):
            seconds, round_error_count = time_call(
                sum, pool.map(run_client, range(offset, offset + CLIENT_COUNT))
            )
            error_count += round_error_count
            rss_megabytes.append(process.memory_info().rss / 1e6)
            rate = f"{CLIENT_COUNT * REQUESTS_PER_CLIENT / seconds:,.0f} per second"
            report.print_row(
                f"{CLIENT_COUNT} clients, round {len(rss_megabytes)}",
                rate,
                f"{rss_megabytes[-1]:.0f} MB",
            )
    report.check_target("failed or wrong answers under load", error_count, max_value=0)
    report.check_target(
        "growth of memory after round 2, MB",
        max(rss_megabytes[1:]) - rss_megabytes[1],
        max_value=10,
    )


def run_suite(options, report):
    from playwright.sync_api import sync_playwright

    paths = {
        name: path
        for name, path in find_standard_networks(options).items()
        if name in MAX_REPAINT_MILLISECONDS
    }
    chromium_path = os.environ.get("BELIEFNET_CHROMIUM") or shutil.which("chromium")
    if not chromium_path:
        raise SystemExit("This suite needs chromium on PATH, or its path in BELIEFNET_CHROMIUM")
    report.print_row("click to repaint", "median", "worst")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=chromium_path, args=["--disable-gpu"]
        ) as browser,
    ):
        for name, path in paths.items():
            times = measure_repaint_times(browser, path)
            report.print_row(
                name, format_seconds(median(times) / 1000), format_seconds(max(times) / 1000)
            )
            report.check_target(
                f"repaint on {name}, ms", median(times), max_value=MAX_REPAINT_MILLISECONDS[name]
            )
    if "hepar2" in paths:
        run_load_test(paths["hepar2"], report)
