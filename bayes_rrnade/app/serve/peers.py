"""Calling Prometheus and Alertmanager. Credentials go to the address given, and into no message."""

import base64
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus

import httpx

from ...errors import InputError

_MOST_TEXT, _LEAST_SECRET = 300, 4  # Characters: of a peer's complaint, and of a value that is hidden in it.
_MOST_REDIRECTS = 10
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]+)", re.ASCII)


class Failure(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if there was no answer.

    @property
    def is_refusal(self) -> bool:
        """Whether the request is at fault, and not the moment. Thanos gives 422 for a store that is down."""
        return (
            self.status in range(400, 500) and self.status not in (408, 429) and "rpc error" not in str(self)
        )


class Address(NamedTuple):
    url: str
    token_file: str | None = None
    headers_file: str | None = None


def token_in(text: str, source: str) -> str:
    if not ((token := text.strip()) and token.isascii() and token.isprintable()):
        raise InputError(f"{source} must hold a token: one line of ASCII text")
    return token


def read(path: str) -> str:
    return Path(path).read_text("utf-8-sig", "replace")


def _headers_in(path: str) -> dict[str, str]:
    headers = {}
    for number, line in enumerate(map(str.strip, read(path).splitlines()), 1):
        if found := _HEADER.fullmatch(line):
            headers[found[1].lower()] = found[2]
        elif line and not line.startswith("#"):
            raise InputError(f"{path}, line {number}: a header is `Name: value`, in ASCII")
    return headers


def _is_same_server(old: httpx.URL, new: httpx.URL) -> bool:
    """A move from HTTP to HTTPS counts, on their usual ports."""
    upgraded = new.scheme == "https" and new.port is None
    return (new.host, new.port) == (old.host, old.port) and (new.scheme == old.scheme or upgraded)


class Peer:
    def __init__(self, address: Address, option: str, seconds: float, warn: Callable[[str], None]) -> None:
        try:
            self._url = url = httpx.URL(address.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(f"{option} takes a URL such as http://localhost:9090")
        if url.userinfo and address.token_file:
            raise InputError(f"give either {option}-token-file or a password in the URL, not both")
        self.url = str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        self.name, self._address, self._warn = f"{option} {self.url}", address, warn
        self.trouble: Failure | None = None  # Since it last worked.
        self._client, self._headers = httpx.Client(timeout=seconds), self._credentials()

    def _credentials(self) -> dict[str, str]:
        (_, token_file, headers_file), url = self._address, self._url
        headers = _headers_in(headers_file) if headers_file else {}
        if token_file:
            headers["authorization"] = f"Bearer {token_in(read(token_file), token_file)}"
        elif url.userinfo:
            headers["authorization"] = (
                "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            )
        return headers

    def harmless(self, text: object) -> str:
        """What a peer has said, cut short, and without any credentials that it repeats."""
        values = [self._url.password, *(value for _, value in self._url.params.multi_items())]
        values += [word for value in self._headers.values() for word in (value, value.split()[-1])]
        text = str(text).strip()
        for secret in sorted({*values, *map(quote_plus, values)}, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) >= _LEAST_SECRET else text
        return text[:_MOST_TEXT]

    def _post(self, path: str, body: str, kind: str) -> tuple[httpx.Response, bool]:
        """The answer, and whether it is from the server that was given.

        httpx's own redirects would give another host the extra headers, and turn a POST into a GET.
        """
        url, is_own = httpx.URL(f"{self.url}/{path}"), True
        self._headers = self._credentials()  # Tokens expire, and their files are replaced.
        for _ in range(_MOST_REDIRECTS):
            if is_own and self._url.params:
                url = url.copy_with(params=self._url.params.merge(url.params))
            headers = (self._headers if is_own else {}) | {"content-type": kind}
            response = self._client.post(url, content=body, headers=headers)
            if response.next_request is None:
                return response, is_own
            is_own, url = (
                is_own and _is_same_server(url, response.next_request.url),
                response.next_request.url,
            )
        raise Failure("it redirects without end", response.status_code)

    def post(self, path: str, body: str, kind: str) -> httpx.Response:
        try:
            response, is_own = self._post(path, body, kind)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, InputError) as error:
            raise Failure(f"no answer ({self.harmless(error) or type(error).__name__})") from None
        status = response.status_code
        if not response.is_success:
            try:
                text = response.json()["error"]
            except (ValueError, KeyError, TypeError):
                text = response.text
            where = "" if is_own else f" from {response.url.netloc.decode()}, which gets no credentials"
            raise Failure(f"{status}{where}, {self.harmless(text)}", status)
        if "html" in response.headers.get("content-type", "") and response.text.lstrip().startswith("<"):
            raise Failure("the answer is a web page, perhaps for signing in, and not the API's", 404)
        return response

    def complain(self, error: Failure) -> None:
        """Once, for as long as the trouble is of one kind."""
        if self.trouble is None or self.trouble.status != error.status:
            self._warn(f"{self.name}: {error}. Trying again")
        self.trouble = error

    def recover(self) -> None:
        if self.trouble:
            self.trouble = None
            self._warn(f"{self.name}: it works again")
