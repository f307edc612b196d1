"""Calling Prometheus and Alertmanager."""

from collections.abc import Callable
from typing import Any

import httpx

from ...errors import InputError

_MOST_TEXT = 300  # Characters of a peer's complaint that are passed on.


class Failure(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if there was no answer.


class Peer:
    """A user and password in the URL are sent as basic authentication, and appear in no message."""

    def __init__(self, url: str, option: str, seconds: float, warn: Callable[[str], None]) -> None:
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise InputError(f"{option} takes a URL such as http://localhost:9090")
        plain = parsed.copy_with(userinfo=b"")
        self.name, self._warn, self._complaint = f"{option} {plain}", warn, ""
        auth = (parsed.username, parsed.password) if parsed.userinfo else None
        self._client = httpx.Client(base_url=plain, auth=auth, timeout=seconds)

    def send(self, method: str, path: str, **content: Any) -> httpx.Response:
        try:
            response = self._client.request(method, path, **content)
        except httpx.HTTPError as error:
            raise Failure(f"no answer ({error or type(error).__name__})") from None
        if not response.is_success:
            try:
                text = response.json()["error"]
            except (ValueError, KeyError, TypeError):
                text = response.text
            raise Failure(f"{response.status_code}, {str(text).strip()[:_MOST_TEXT]}", response.status_code)
        return response

    def complain(self, message: str) -> None:
        """Once, for as long as the trouble is the same."""
        if message != self._complaint:
            self._complaint = message
            self._warn(f"{self.name}: {message}. Trying again")

    def recover(self) -> None:
        if self._complaint:
            self._complaint = ""
            self._warn(f"{self.name}: it works again")
