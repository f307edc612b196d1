import shlex
from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from bayes_rrnade.app.cli import invoke
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.job.order import Job
from bayes_rrnade.app.serve.app import application
from bayes_rrnade.app.serve.service import opened
from tests.servers import our_server


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    def call(line, status=0):
        found = invoke(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return call


@pytest.fixture
def served():
    """The routes, in this process. `crash` is like `kill -9`, and a second call is that and a restart."""
    stack = ExitStack()

    def start(token=None, most_keys=100, most_series=1000, spelling=None, settings=None, **choices):
        stack.close()
        choices = Choices(**{"key": "host", "time": ("time",)} | choices)
        job = Job([], choices, spelling or Spelling(), settings or {}, checkpoint="model")
        service = stack.enter_context(opened(job, most_keys, 3600, (), print))
        client = TestClient(application(service, token, most_series), "http://localhost")
        client.service, client.crash = service, stack.close
        return client

    with stack:
        yield start


@pytest.fixture
def programs():
    """Starts a `Program`, and ends it with the test."""
    with ExitStack() as stack:

        def start(program):
            stack.callback(program.kill)
            return program.start()

        yield start


@pytest.fixture
def server(programs):
    """`bayes-rrnade serve` as a process of its own."""
    return lambda line, **more: programs(our_server(*shlex.split(line), **more))
