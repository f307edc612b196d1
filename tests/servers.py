"""Servers for tests: ours, the real Prometheus and Alertmanager, and stand-ins. All listen on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pandas as pd

ROOT = Path(__file__).parent.parent


def free_port():
    with socket.socket() as place:
        place.bind(("127.0.0.1", 0))
        return place.getsockname()[1]


def eventually(check, seconds=90):
    """The first true answer. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := check():
                return found
        time.sleep(0.1)
    raise AssertionError("it never happened")


class Program:
    """A process that answers on `port`, and can be started again."""

    def __init__(self, command, port, ready, log, **environment):
        self.command, self.ready, self.log = command, ready, Path(log)
        self.environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.get, self.post, self.process = self.client.get, self.client.post, None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, env=self.environment, stderr=log, stdout=log)

        def is_up():
            assert self.process.poll() is None, self.log.read_text()
            answer = self.get(self.ready)
            return answer.is_success or '"behind"' in answer.text

        eventually(is_up, 600)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def our_server(*options, log="serve.log", **environment):
    port = free_port()
    command = [sys.executable, "-m", "bayes_rrnade", "serve", "--port", str(port), *options]
    return Program(command, port, "/health", log, **environment)


class Asked(NamedTuple):
    path: str
    headers: Message
    body: str


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = Asked(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])).decode())
        status, content, *headers = self.server.answer(asked)
        self.server.asked.append(asked)
        self.server.accepted += [asked.body] * (status == 200 and asked.body != "[]")
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in(answer):
    """It gives each POST the status, the content and any headers of `answer(asked)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as peer:
        peer.answer, peer.asked, peer.accepted = answer, [], []
        peer.url = f"http://127.0.0.1:{peer.server_port}"
        threading.Thread(target=peer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield peer
        finally:
            peer.shutdown()


def fleet(minutes, hosts=("a", "b", "c"), seed=0):
    """A row a minute for each host, in order of time."""
    rng, count = np.random.default_rng(seed), minutes * len(hosts)
    times = pd.date_range("2025-03-03", periods=minutes, freq="min").strftime("%Y-%m-%dT%H:%M:%S")
    columns = {"cpu": rng.normal(40, 2, count).round(3), "heat": rng.normal(20, 1, count).round(3)}
    return pd.DataFrame({"time": times.repeat(len(hosts)), "host": list(hosts) * minutes} | columns)


def objects(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def send(server, frame, path="/rows"):
    response = server.post(path, json=objects(frame))
    assert response.status_code == 200, response.text
    return response.json()


def lines(server, frame, path="/rows"):
    return pd.DataFrame(send(server, frame, path)["rows"])
