"""Expensive requests: they do not block cheap ones, and they stop when they are cancelled."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import beliefnet as bn
from beliefnet.inference.prediction import Predictor
from beliefnet.utils.threads import raise_if_cancelled, run_in_threads
from beliefnet.workbench import create_app, scheduler

TIMEOUT_SECONDS = 60

SERVER_SCRIPT = """
import signal, time
from beliefnet.cli.main import main
from beliefnet.network import Network

def block(*arguments, **options):
    print("started", flush=True)
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
Network.probability = block
main(["serve", "fire", "--port", "0", "--seconds", "inf"])
"""


def send_request(url, path, body):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT_SECONDS)
    connection.request("POST", f"/api/{path}", body, {"Content-Type": "application/json"})
    return connection


def read_status(connection):
    with connection.getresponse() as response:
        connection.close()
        return response.status


@pytest.fixture
def endless_predictions(monkeypatch):
    """Make predictions poll until cancelled. Yield semaphores that count their starts and stops."""
    started, stopped, is_finished = threading.Semaphore(0), threading.Semaphore(0), False

    def poll_until_finished(_):
        while not is_finished:
            raise_if_cancelled()
            time.sleep(1e-4)

    def score_frame(self, frame, format_location, limits):
        if limits.memory < 1e9:
            poll_until_finished(None)
        started.release()
        try:
            run_in_threads(poll_until_finished, range(2), 2)
        finally:
            stopped.release()

    monkeypatch.setattr(Predictor, "score_frame", score_frame)
    monkeypatch.setattr(scheduler, "_FIRST_TIME_SLICE_SECONDS", 0.01)
    monkeypatch.setattr(scheduler, "_FAST_TIMEOUT_SECONDS", 0.02)
    yield started, stopped
    is_finished = True


def test_expensive_requests_admit_cheap_ones_and_stop_on_disconnect(
    start_server, endless_predictions
):
    started, stopped = endless_predictions
    url = start_server(create_app(bn.example("fire"), seconds=float("inf")))
    with ExitStack() as stack:
        for _ in range(8):
            stack.callback(send_request(url, "predict", '{"cases": [{}]}').close)
        assert all(started.acquire(timeout=TIMEOUT_SECONDS) for _ in range(2))
        for path in "query", "layout", "export":
            assert read_status(send_request(url, path, "{}")) == 200
        assert not stopped.acquire(blocking=False)
    assert all(stopped.acquire(timeout=TIMEOUT_SECONDS) for _ in range(2))


def test_time_limit_covers_running_and_queued_requests(start_server, endless_predictions):
    started, stopped = endless_predictions
    url = start_server(create_app(bn.example("fire"), seconds=0.1))
    connections = [send_request(url, "predict", '{"cases": [{}]}') for _ in range(4)]
    assert list(map(read_status, connections)) == [413] * 4
    while started.acquire(blocking=False):
        assert stopped.acquire(timeout=TIMEOUT_SECONDS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("signal_number", "expected"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)]
)
def test_signal_stops_the_server_during_a_request(signal_number, expected):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER_SCRIPT], **pipes) as server:
        try:
            url = server.stdout.readline().strip()
            connection = send_request(url, "probability", '{"event": "Fire"}')
            assert server.stdout.readline() == "started\n"
            server.send_signal(signal_number)
            assert read_status(connection) == 503
            assert server.wait(TIMEOUT_SECONDS) == expected
            assert "Traceback" not in server.stderr.read()
        finally:
            server.kill()
