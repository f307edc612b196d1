"""Runs the routes, the saves and the peers, until a signal comes."""

import gc
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn

from ...errors import InputError
from ..job.signals import deferred_signals
from .alertmanager import Notifier
from .app import application
from .guard import is_loopback
from .health import Health
from .prometheus import Follower
from .service import Service

_CONNECTIONS = 512  # Beyond them, a request gets 503.
_COLLECT_EVERY = 50_000  # New objects. At Python's own pace, collecting takes a tenth of a request.
_GRACE, _TICK = 30, 0.2  # Seconds: for requests under way at the end, and between looks at the clock.


@contextmanager
def bound(host: str, port: int, token: str | None) -> Iterator[socket.socket]:
    """A socket that does not listen yet."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"--host: {host!r} is not an address of this machine") from None
    if token is None and not is_loopback(str(address[0])):
        raise InputError(
            f"--host {host} can be reached from other machines, so it needs a token: "
            "give --token-file, or set BAYES_RRNADE_TOKEN"
        )
    with socket.socket(family, kind, protocol) as place:
        place.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            place.bind(address)
        except OSError as error:
            raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
        yield place


def run(
    service: Service,
    place: socket.socket,
    token: str | None,
    most_series: int,
    follower: Follower | None,
    notifier: Notifier | None,
    say: Callable[[str], None],
) -> None:
    """A thread that fails stops the server: one that has quietly ceased to alert is worse than none."""
    config = uvicorn.Config(
        application(service, token, most_series, Health(follower, notifier)),
        ws="none",
        lifespan="off",
        log_level="warning",
        server_header=False,
        limit_concurrency=_CONNECTIONS,
        timeout_graceful_shutdown=_GRACE,
    )
    server, stop, tasks = uvicorn.Server(config), threading.Event(), []
    service.keeps_closed = notifier is not None
    if follower:
        tasks.append(partial(follower.follow, service, stop))
    if notifier:
        ready = follower.caught_up if follower else None
        tasks += [partial(notifier.follow, receiver, service, stop, ready) for receiver in notifier.receivers]
    web = threading.Thread(target=server.run, args=([place],))
    threads = [web, *(threading.Thread(target=task, daemon=True) for task in tasks)]
    host, port = place.getsockname()[:2]
    gc.freeze()
    gc.set_threshold(_COLLECT_EVERY)
    with deferred_signals() as signals:
        place.listen()
        for thread in threads:
            thread.start()
        say(f"Ready at http://{f'[{host}]' if ':' in host else host}:{port}")
        try:
            while not signals and not service.is_over and all(thread.is_alive() for thread in threads):
                service.save(only_if_due=True)
                web.join(_TICK)
        finally:
            stop.set()
            server.should_exit = True
            web.join()
        service.close()
    if not signals:
        raise InputError("the server stopped after the failure above. What it answered is on disk")
    say("Stopped.")
