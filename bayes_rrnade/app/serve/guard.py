"""Who may ask, and how much. It stands before every route."""

import base64
import binascii
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..io.requests import MAX_BODY
from .replies import refusal

_TOO_LARGE = f"the request is larger than the limit of {MAX_BODY:,} bytes"
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def is_loopback(name: str | None) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
    except ValueError:
        return False


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None


def _offered_token(header: str) -> bytes:
    """A bearer token, or the password that a browser has asked for."""
    scheme, _, value = header.partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
    except (binascii.Error, ValueError):
        return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    def _objection(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if self._token is None:
            if not is_loopback(_host_name(host)):  # A web page may have pointed its own name at loopback.
                return refusal(403, "without a token, the server answers only to localhost")
        elif scope["path"] != "/health":
            offered = _offered_token(headers.get("authorization", ""))
            if not hmac.compare_digest(offered, self._token.encode()):
                answer = refusal(401, "give the token, as `Authorization: Bearer TOKEN` or as a password")
                for scheme in ("Basic", "Bearer"):  # Chromium reads only one from each header.
                    answer.headers.append("WWW-Authenticate", f'{scheme} realm="bayes-rrnade"')
                return answer
        if origin is not None and origin.partition("://")[2] != host:
            return refusal(403, "a page of another site may not use this server")
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return refusal(413, _TOO_LARGE)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            await send(message)

        await (self._objection(scope) or self._app)(scope, receive_within_limit, send_with_headers)
