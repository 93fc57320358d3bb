"""Cancels a request when its client disconnects, or when the server stops."""

from anyio import CancelScope, create_task_group
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from beliefnet.workbench.responses import create_error_response


class CancellationMiddleware:
    """ASGI middleware that keeps the scope of each active request in ``cancel_scopes``."""

    def __init__(self, app: ASGIApp, cancel_scopes: set[CancelScope]) -> None:
        self._app, self._cancel_scopes = app, cancel_scopes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_response = False

        async def cancel_on_disconnect() -> None:
            if (await receive())["type"] == "http.disconnect":
                group.cancel_scope.cancel()

        async def receive_body() -> Message:
            message = await receive()
            if not message.get("more_body"):
                group.start_soon(cancel_on_disconnect)
            return message

        async def send_response(message: Message) -> None:
            nonlocal has_response
            has_response = True
            await send(message)

        async with create_task_group() as group:
            self._cancel_scopes.add(group.cancel_scope)
            try:
                await self._app(scope, receive_body, send_response)
            finally:
                self._cancel_scopes.remove(group.cancel_scope)
            group.cancel_scope.cancel()
        if not has_response:
            response = create_error_response(503, "The server is stopping. Retry later.")
            await response(scope, receive, send)
        return None
