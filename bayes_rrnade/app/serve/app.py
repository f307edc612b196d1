"""The routes. Their docstrings are the OpenAPI description."""

import json
import time
from collections.abc import Callable
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ... import __version__
from ...errors import CheckpointError, InputError
from ..io.notes import quoted
from ..io.requests import MAX_ROWS, TooLarge
from . import views
from .guard import Guard
from .health import Health
from .metrics import Metrics
from .replies import of_answer, records, refusal, reply
from .service import NotYet, Service, Unknown

MAX_HORIZON = 1_000
_STATUS = {TooLarge: 413, NotYet: 409, Unknown: 404, CheckpointError: 507, InputError: 422}
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_OBJECTS = {"type": "array", "items": {"type": "object"}, "maxItems": MAX_ROWS}
_TAKES_ROWS = {"requestBody": {"required": True, "content": {"application/json": {"schema": _OBJECTS}}}}


class Refusal(BaseModel):
    detail: str = Field(description="The cause. It names the row, from 0, and the column.")


class Lines(BaseModel):
    rows: list[dict[str, Any]]


class LinesAndEvents(Lines):
    events: list[dict[str, Any]]


class _Order(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Keys(_Order):
    keys: list[str] = Field(min_length=1, max_length=MAX_ROWS)


class Unmute(_Order):
    key: str | None = None
    column: str | None = None


class Mute(Unmute):
    since: str | None = Field(None, alias="from")
    until: str | None = None
    span: str | None = Field(None, alias="for", examples=["2h"])


class Alarms(_Order):
    alarm_budget: float | None = None
    cool_down: int | None = None
    direction: dict[str, str] | None = None
    min_deviation: dict[str, float] | None = None


async def _body(request: Request) -> bytes:
    return await request.body()


async def _service(request: Request) -> Service:
    return request.app.state.service


Body = Annotated[bytes, Depends(_body)]
Served = Annotated[Service, Depends(_service)]
Horizon = Annotated[int, Query(ge=1, le=MAX_HORIZON)]
routes = APIRouter(responses={"4XX": {"model": Refusal}, 507: {"model": Refusal, "description": "Disk full"}})


@routes.get("/health")
async def health(request: Request) -> Response:
    """`ok`, `degraded`, or with 503 `behind`: it no longer learns from Prometheus. It needs no token."""
    report = request.app.state.health.report()
    return reply(report, 503 if report["status"] == "behind" else 200)


@routes.post("/rows", response_model=LinesAndEvents, openapi_extra=_TAKES_ROWS)
def learn(service: Served, body: Body, idempotency_key: Annotated[str | None, Header()] = None) -> Response:
    """Predict each row, and then learn it, unless its line is marked `repeated`, `late` or `muted`."""
    found = service.take_rows(body, idempotency_key)
    return reply(of_answer(*found) if found else {"rows": [], "events": []})


@routes.post("/predict", response_model=Lines, openapi_extra=_TAKES_ROWS)
def predict(service: Served, body: Body) -> Response:
    """Predict and score each row as if it came next. Nothing is learned."""
    return reply({"rows": records(service.predict(body), service.board.plan)})


@routes.post("/labels", response_model=LinesAndEvents, openapi_extra=_TAKES_ROWS)
def labels(service: Served, body: Body) -> Response:
    """Learn late labels or targets. Each has its row's key, and its `ticket` or its time."""
    learned, events = service.take_labels(body)
    return reply({"rows": [{"learned": taken} for taken in learned], "events": events})


@routes.get("/forecast", response_model=Lines)
def forecast(service: Served, horizon: Horizon = 24, key: str | None = None) -> Response:
    """Quantiles of a key's next rows, one line a step."""
    return reply({"rows": records(service.forecast(key, horizon))})


@routes.post("/forecast", response_model=Lines, openapi_extra=_TAKES_ROWS)
def forecast_with_inputs(
    service: Served, body: Body, horizon: Horizon = 24, key: str | None = None
) -> Response:
    """Likewise, given the inputs and times of the steps ahead."""
    return reply({"rows": records(service.forecast(key, horizon, body))})


@routes.get("/incidents")
def incidents(service: Served) -> Response:
    """The incidents that are open, as they are now, and the keys that are silent. Muted ones are left out."""
    return reply({"incidents": service.incidents(), "silent_keys": service.board.silent})


@routes.get("/keys")
def ranking(service: Served, search: str = "", limit: Annotated[int, Query(ge=0)] = 100) -> Response:
    """The keys whose names hold `search`, worst first, and their incidents."""
    return reply(views.overview(service, search, limit))


@routes.get("/recent")
def recent(service: Served, key: str = "") -> Response:
    """A key's latest rows under their bands, its incidents and its mutes."""
    return reply(views.recent(service, key))


@routes.get("/checkpoint")
def inspect(service: Served) -> Response:
    """What `bayes-rrnade inspect --json` prints."""
    return reply(service.inspect())


def _add_operation(name: str, kind: type[_Order], text: str) -> None:
    def operate(service: Served, order: kind) -> Response:  # type: ignore[valid-type]
        return reply({"done": service.operate(name, json.dumps(kind.model_dump(order)).encode())})

    routes.post(f"/{name}", name=name, description=text)(operate)


_add_operation("drop", Keys, "Forget keys that are retired.")
_add_operation("reset", Keys, "Let keys start afresh from their next rows.")
_add_operation("mute", Mute, "Neither learn from a key or a column nor report on it, for a time.")
_add_operation("unmute", Unmute, "Lift the mutes of a key or a column, or all.")
_add_operation("alarms", Alarms, "Change the alarm settings, and keep all that was learned.")


def _file(file: Traversable) -> Callable[[], Response]:
    return lambda: Response(file.read_bytes(), media_type=_TYPES[file.name.rpartition(".")[2]])


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(422, f"{quoted('.'.join(map(str, first['loc'])))}: {first['msg']}")
    if isinstance(error, ClientDisconnect):
        return refusal(400, "the request was cut short")
    return refusal(next(status for kind, status in _STATUS.items() if isinstance(error, kind)), str(error))


def _timed(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")  # Never a path that a client made up.
                metrics.count(route, message["status"], time.perf_counter() - began)
            await send(message)

        await app(scope, receive, send_and_count)

    return call


def application(
    service: Service, token: str | None, most_series: int, health: Health | None = None
) -> ASGIApp:
    # FastAPI's pages on the API load scripts from elsewhere.
    app = FastAPI(title="bayes-rrnade", version=__version__, docs_url=None, redoc_url=None)
    app.state.service, app.state.health = service, health or Health()
    metrics = Metrics(service, most_series, app.state.health)
    app.include_router(routes)

    @app.get("/metrics", response_class=Response)
    def scrape() -> Response:
        """For Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    for file in (files(__package__) / "page").iterdir():
        app.get(f"/{file.name}".removesuffix("index.html"), include_in_schema=False)(_file(file))
    for kind in (InputError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    return _timed(Guard(app, token), metrics)
