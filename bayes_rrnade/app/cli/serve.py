"""`bayes-rrnade serve`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from ...errors import InputError
from .console import say, warn
from .options import Delay, Feed, Keep, Key, Model, Names, SaveEvery, Text, option

TOKEN_VARIABLE = "BAYES_RRNADE_TOKEN"
_EXTRA = "fastapi", "starlette", "uvicorn", "httpx", "prometheus_client", "pydantic", "pydantic_core"


def _server(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Server", **limits)


def _beside(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Prometheus", **limits)


@dataclass
class Listening:
    host: Annotated[str, _server("--host", "ADDRESS", "Any but loopback needs a token.")] = "127.0.0.1"
    port: Annotated[int, _server("--port", "N", "8000 by default; 0 for any.", min=0, max=65_535)] = 8000
    token_file: Annotated[Text, _server("--token-file", "FILE", f"Or set `{TOKEN_VARIABLE}`.")] = None
    max_keys: Annotated[int, _server("--max-keys", "N", "20,000 by default.", min=1, max=100_000)] = 20_000

    def token(self) -> str | None:
        if self.token_file:
            token = Path(self.token_file).read_text("utf-8-sig", "replace").strip()
        elif not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
            return None
        if not (token.isascii() and token.isprintable() and token):
            raise InputError(f"{self.token_file or TOKEN_VARIABLE} must hold a token: one line of ASCII text")
        return token


@dataclass
class Beside:
    prometheus: Annotated[Text, _beside("--prometheus", "URL", "Learn from its history, and follow it.")] = (
        None
    )
    query: Annotated[Names, _beside("--query", "[NAME=]PROMQL", "Gives one column. Repeatable.")] = None
    step: Annotated[str, _beside("--step", "SPAN", "Between rows; `1m` by default.")] = "1m"
    history: Annotated[str, _beside("--history", "SPAN", "That a new model learns; `7d` by default.")] = "7d"
    alertmanager: Annotated[Text, _beside("--alertmanager", "URL", "Send incidents there.")] = None
    max_series: Annotated[int, _beside("--max-series", "N", "By key, in `/metrics`; 10,000.", min=0)] = 10_000


def serve(
    checkpoint: Annotated[str, option("--checkpoint", "FILE", "Go on from this file, or create it.")],
    feed: Feed,
    model: Model,
    listening: Listening,
    beside: Beside,
    key: Key = None,
    delay: Delay = None,
    save_every: SaveEvery = 30.0,
    keep: Keep = None,
    keep_every: Annotated[str, option("--keep-every", "SPAN", "Between those; `12h` by default.")] = "12h",
) -> None:
    """Take rows over HTTP, or from Prometheus."""
    try:
        from ..serve import server
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        raise InputError(f"serve needs {error.name}: in a clone, run pip install '.[serve]'") from None
    from ..io.outputs import check_files
    from ..job.operations import seconds_in
    from ..job.order import Job
    from ..serve.alertmanager import Notifier
    from ..serve.prometheus import Follower
    from ..serve.service import opened

    check_files([], {"--checkpoint": checkpoint})
    if bool(beside.prometheus) != bool(beside.query):
        raise InputError("--prometheus and --query go together")
    given = feed.choices(key), feed.spelling(), model.settings()
    job = Job([], *given, delay=delay, checkpoint=checkpoint, save_every=save_every, keep=keep)
    notifier, follower = Notifier(beside.alertmanager, warn) if beside.alertmanager else None, None
    token, copy_every = listening.token(), seconds_in(keep_every, "--keep-every")
    with server.bound(listening.host, listening.port, token) as place:
        if beside.prometheus and beside.query:
            spans = seconds_in(beside.step, "--step"), seconds_in(beside.history, "--history")
            follower = Follower(beside.prometheus, beside.query, *spans, job.choices, warn)
            follower.check()
            job = replace(job, choices=follower.choices)
        with opened(
            job, listening.max_keys, copy_every, follower.columns if follower else (), warn
        ) as service:
            server.run(service, place, token, beside.max_series, follower, notifier, say)
