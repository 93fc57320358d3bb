"""Runs the application on Uvicorn, as ``beliefnet serve`` does."""

import socket
import sys

import uvicorn
from fastapi import FastAPI

_SWITCH_INTERVAL_SECONDS = 5e-4
"""A cheap query waits this long for each busy thread, every time that it reacquires the GIL."""


class _CancellingServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        assert isinstance(self.config.app, FastAPI)
        for cancel_scope in self.config.app.state.cancel_scopes:
            cancel_scope.cancel()
        await super().shutdown(sockets)


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Serve an application of ``create_app`` until a signal, which cancels the active requests."""
    default_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
        _CancellingServer(config).run([listener])
    finally:
        sys.setswitchinterval(default_interval)
