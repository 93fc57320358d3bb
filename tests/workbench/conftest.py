"""Fixtures: one Chromium process per module, and loopback servers that stop after each test."""

import os
import shutil
import socket
import threading
from contextlib import ExitStack

import pytest

import beliefnet as bn

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("BELIEFNET_CHROMIUM") or shutil.which("chromium")
    if not path:
        pytest.skip("chromium is not on PATH, and BELIEFNET_CHROMIUM is not set")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)  # the first query may have to compile the kernels
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def start_server():
    """Yield a function that starts a server for an ASGI application and returns its URL."""
    import uvicorn

    with ExitStack() as exit_stack:

        def serve_app(app):
            listener = exit_stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            exit_stack.callback(thread.join)
            exit_stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield serve_app


@pytest.fixture
def open_workbench(browser, start_server):
    """Yield a function that opens the page. An uncaught error or an external request fails."""
    from beliefnet.workbench import create_app

    context, errors = browser.new_context(viewport={"width": 1400, "height": 900}), []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on(
        "request", lambda request: "//127.0.0.1:" in request.url or errors.append(request.url)
    )

    def open_page(net=None, url_suffix="", app=None):
        page = context.new_page()
        url = start_server(app or create_app(bn.example(net) if type(net) is str else net))
        page.goto(url + url_suffix)
        page.wait_for_selector("#formats button", state="attached")
        return page

    yield open_page
    context.close()
    assert not errors
