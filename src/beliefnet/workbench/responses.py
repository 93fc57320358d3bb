"""Construction of JSON responses, including error responses."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

_ERROR_TYPES = {
    400: "input",
    401: "token",
    403: "forbidden",
    404: "not_found",
    409: "impossible",
    413: "too_large",
    422: "input",
    429: "busy",
    503: "busy",
}


def create_json_response(data: Mapping[str, Any], status_code: int = 200) -> Response:
    """Serialise ``data`` as ASCII JSON, which can represent names that are not valid Unicode."""
    body = json.dumps(data, allow_nan=False, separators=(",", ":"))
    return Response(body, status_code, media_type="application/json")


def create_error_response(status_code: int, detail: object, **fields: object) -> Response:
    data = {"error": _ERROR_TYPES.get(status_code, "input"), "detail": str(detail), **fields}
    return create_json_response(data, status_code)
