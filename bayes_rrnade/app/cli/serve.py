"""`bayes-rrnade serve`."""

import os
from dataclasses import dataclass, replace
from typing import Annotated, Any

from ...errors import InputError
from .console import say, warn
from .options import Delay, Feed, Keep, Key, Model, Names, SaveEvery, Text, option

TOKEN_VARIABLE = "BAYES_RRNADE_TOKEN"
_TOKEN, _HEADERS = "A bearer token to send.", "Headers to send, as lines of `Name: value`."
_EXTRA = "fastapi", "starlette", "uvicorn", "httpx", "prometheus_client", "pydantic", "pydantic_core"


def _server(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Server", **limits)


def _beside(flag: str, metavar: str | None, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Prometheus", **limits)


@dataclass
class Listening:
    host: Annotated[str, _server("--host", "ADDRESS", "Any but loopback needs a token.")] = "127.0.0.1"
    port: Annotated[int, _server("--port", "N", "8000 by default; 0 for any.", min=0, max=65_535)] = 8000
    token_file: Annotated[Text, _server("--token-file", "FILE", f"Or set `{TOKEN_VARIABLE}`.")] = None
    max_keys: Annotated[int, _server("--max-keys", "N", "20,000 by default.", min=1, max=100_000)] = 20_000


@dataclass
class Beside:
    prometheus: Annotated[Text, _beside("--prometheus", "URL", "Learn from its history, and follow it.")] = (
        None
    )
    query: Annotated[Names, _beside("--query", "[NAME=]PROMQL", "Gives one column. Repeatable.")] = None
    step: Annotated[str, _beside("--step", "SPAN", "Between rows; `1m` by default.")] = "1m"
    history: Annotated[str, _beside("--history", "SPAN", "That a new model learns; `7d` by default.")] = "7d"
    allow_partial: Annotated[bool, _beside("--allow-partial", None, "Learn partial answers too.")] = False
    prometheus_token: Annotated[Text, _beside("--prometheus-token-file", "FILE", _TOKEN)] = None
    prometheus_headers: Annotated[Text, _beside("--prometheus-headers-file", "FILE", _HEADERS)] = None
    alertmanager: Annotated[Names, _beside("--alertmanager", "URL", "Send alerts there. Repeatable.")] = None
    alertmanager_token: Annotated[Text, _beside("--alertmanager-token-file", "FILE", _TOKEN)] = None
    alertmanager_headers: Annotated[Text, _beside("--alertmanager-headers-file", "FILE", _HEADERS)] = None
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
    from ..serve.peers import Address, read, token_in
    from ..serve.prometheus import Follower
    from ..serve.service import opened

    for_queries = beside.prometheus_token, beside.prometheus_headers
    for_alerts = beside.alertmanager_token, beside.alertmanager_headers
    check_files(
        [*filter(None, (listening.token_file, *for_queries, *for_alerts))], {"--checkpoint": checkpoint}
    )
    if (any(for_queries) and not beside.prometheus) or (any(for_alerts) and not beside.alertmanager):
        raise InputError("a file with a token or headers to send needs its --prometheus or --alertmanager")
    if bool(beside.prometheus) != bool(beside.query):
        raise InputError("--prometheus and --query go together")
    given = feed.choices(key), feed.spelling(), model.settings()
    job = Job([], *given, delay=delay, checkpoint=checkpoint, save_every=save_every, keep=keep)
    receivers = [Address(url, *for_alerts) for url in beside.alertmanager or ()]
    notifier, follower = Notifier(receivers, warn) if receivers else None, None
    file, copy_every = listening.token_file, seconds_in(keep_every, "--keep-every")
    text = read(file) if file else os.environ.get(TOKEN_VARIABLE, "").strip()
    token = token_in(text, file or TOKEN_VARIABLE) if file or text else None
    with server.bound(listening.host, listening.port, token) as place:
        if notifier:
            notifier.check()
        if beside.prometheus and beside.query:
            spans = seconds_in(beside.step, "--step"), seconds_in(beside.history, "--history")
            source = Address(beside.prometheus, *for_queries)
            follower = Follower(source, beside.query, *spans, beside.allow_partial, job.choices, warn)
            follower.check(is_new=not os.path.exists(checkpoint))
            job = replace(job, choices=follower.choices)
        with opened(
            job, listening.max_keys, copy_every, follower.columns if follower else (), warn
        ) as service:
            server.run(service, place, token, beside.max_series, follower, notifier, say)
