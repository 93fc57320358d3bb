"""Access control, the request size limit and security headers, applied to every HTTP request."""

from collections.abc import Collection
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from beliefnet.utils.formatting import format_bytes
from beliefnet.workbench.responses import create_error_response

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _is_external_request(scope: Scope) -> bool:
    """Return whether the request arrived on an IP address other than a loopback address."""
    with suppress(ValueError):
        return not ip_address((scope.get("server") or [""])[0]).is_loopback
    return False


class SecurityMiddleware:
    """ASGI middleware. The Host check blocks DNS rebinding, and the Origin check blocks CSRF."""

    def __init__(
        self, app: ASGIApp, token: str | None, hosts: Collection[str], max_body_bytes: int
    ) -> None:
        self._app, self._token, self._max_body_bytes = app, token, max_body_bytes
        self._hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if error := self._find_access_error(scope):
            return await create_error_response(*error)(scope, receive, send)
        byte_count = 0

        async def receive_with_limit() -> Message:
            nonlocal byte_count
            message = await receive()
            byte_count += len(message.get("body", b""))
            if byte_count > self._max_body_bytes:
                limit = format_bytes(self._max_body_bytes)
                raise HTTPException(413, f"The request body must be at most {limit}")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        return await self._app(scope, receive_with_limit, send_with_headers)

    def _find_access_error(self, scope: Scope) -> tuple[int, str] | None:
        """Return the status code and message with which to reject the request, if any."""
        headers = Headers(scope=scope)
        authority, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_allowed_host(authority):
            return 403, f"The Host header {authority!r} is not allowed"
        if origin not in (None, f"http://{authority}", f"https://{authority}"):
            return 403, f"The Origin header {origin!r} is not allowed"
        if not self._token:
            detail = "The server has no token, so it accepts requests only on loopback addresses"
            return (403, detail) if _is_external_request(scope) else None
        # Static files contain no secrets, and the page must load before it can send the token.
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_public = path in ("/", "/palette.css", "/openapi.json") or path.startswith("/page/")
        authorization = headers.get("authorization", "").encode()
        if is_public or compare_digest(authorization, f"Bearer {self._token}".encode()):
            return None
        return 401, "The token is missing or invalid. Send it as Authorization: Bearer TOKEN."

    def _is_allowed_host(self, authority: str) -> bool:
        try:
            host = urlsplit(f"//{authority}").hostname or ""
        except ValueError:
            return False
        return is_loopback(host) or host in self._hosts or bool(self._token and not self._hosts)
